#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/download.h"
#include "hub/http.h"
#include "hub/remote.h"
#include "hub/settings.h"
#include "paceline/engine.h"

namespace paceline {

/// One revision of a model in Hugging Face's cache, filled on demand. The layout is that of
/// huggingface_hub, so the two share their files:
///
///     models--OWNER--NAME/refs/REVISION          the commit that a branch or tag stood at
///                         blobs/ETAG             a file's content
///                         snapshots/COMMIT/FILE  a link to its blob
///                         .no_exist/COMMIT/FILE  a note that the commit has no such file
///     .locks/models--OWNER--NAME/ETAG.lock       held while a blob is written
class Snapshot {
 public:
  Snapshot(HubSettings settings, ModelName model, Reporter reporter);

  /// Known once a file has been fetched.
  std::filesystem::path folder() const;

  /// Makes sure that the file is in the folder, and throws if it cannot be had.
  void require(const std::string& file, const EarlyCheck& check = nullptr);
  /// The same for a file that a model may lack. Without the hub, the cache is taken as it is.
  bool fetch_if_present(const std::string& file, const EarlyCheck& check = nullptr);

  /// Names within the folder, which may have folders of its own.
  std::vector<std::string> cached_files() const;
  std::vector<std::string> remote_files();

 private:
  bool is_cached(const std::string& file) const;
  bool fetch(const std::string& file, const EarlyCheck& check);
  void fetch_blob(const RemoteFile& remote, const EarlyCheck& check);
  void pin(const std::string& commit);

  HubSettings settings_;
  ModelName model_;  ///< Its revision becomes a commit, so that all files come from the same one.
  Reporter reporter_;
  HttpClient http_;
  std::filesystem::path root_;
  std::optional<Error> why_no_hub_;  ///< Unset while the hub may be asked.
  bool hub_answered_ = false;
};

}  // namespace paceline
