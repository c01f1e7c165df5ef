#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/effort.h"
#include "support/json_file.h"

namespace paceline::grammar {

/// Finds what a `$ref` names within one document, by a JSON pointer, an `$id` or an anchor.
class References {
 public:
  References(const Json& root, Effort& effort);

  /// Null if the document has no such part. `from` is the schema that holds the reference.
  const Json* find(std::string_view reference, const Json& from) const;

 private:
  /// A schema that has a name, and the nearest one around it that is a document of its own.
  struct Name {
    std::string text;
    const Json* schema;
    const Json* document;
  };

  void collect(const Json& json, const Json* document);
  const Json* find_document(std::string_view address) const;
  const Json* find_within(const Json& document, std::string_view fragment) const;

  const Json& root_;
  Effort& effort_;
  bool reads_plain_id_;  ///< As drafts up to the fourth do.
  std::vector<Name> addresses_;
  std::vector<Name> anchors_;
  std::map<const Json*, const Json*> documents_;  ///< Of the parts of those within the root.
};

}  // namespace paceline::grammar
