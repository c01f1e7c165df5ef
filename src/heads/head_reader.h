#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/json_fields.h"
#include "heads/head_files.h"
#include "model/transformer.h"

namespace paceline {

/// A head's folder while its kind fills in `head`, and what the kinds read and check alike.
struct HeadReader {
  const std::filesystem::path& folder;
  const Json& file;
  const JsonFields& fields;
  const Architecture& target;
  HeadFiles& head;

  [[noreturn]] void refuse(const std::string& reason) const;
  int size(const char* key, int least, int most) const;
  bool flag(const char* key) const { return fields.boolean(key).value_or(false); }
  void check_width(int width) const;
  void check_vocabulary(int vocabulary) const;

  /// Llama's or Qwen's keys, which the speculators layout nests.
  Transformer read_layers() const;
  /// Sets the feature layers from a list, which counts layers' outputs if `offset` is 1.
  void read_feature_layers(const JsonFields& holder, const char* key, int offset) const;
  /// Refuses any past `last`.
  void check_feature_layers(int last) const;

  void add_token(std::int64_t token, int vocabulary) const;
  void add_every_token(int vocabulary) const;
  /// From `draft_vocab_size` and `d2t`.
  void read_draft_vocabulary(int vocabulary) const;
};

/// What list.inc names.
struct HeadKind {
  bool (*recognises)(const JsonFields& config);
  void (*read)(const HeadReader& reader);
};

}  // namespace paceline
