#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/http.h"

namespace paceline {

/// A model on the hub: "owner/name", then perhaps "@revision", then perhaps ":QUANT".
struct ModelName {
  std::string owner;
  std::string name;
  std::string revision = "main";
  std::string quant;  ///< Which of its GGUF files; empty for safetensors.

  /// Nothing for text of another form. Every part of the result is safe in a path and a URL.
  static std::optional<ModelName> parse(const std::string& given);
  std::string id() const { return owner + "/" + name; }
};

/// What the hub says of a file before it is fetched.
struct RemoteFile {
  std::string name;
  std::string url;
  std::string commit;
  std::string etag;  ///< Names the content, and is usually its hash.
  std::uint64_t size = 0;
};

/// Asks the hub about one file. Nothing if the model is there and has no such file.
std::optional<RemoteFile> describe_remote_file(HttpClient& http, const HubSettings& settings,
                                               const ModelName& model, const std::string& file);

/// The model's files, but for any whose name is not safe in a path and a URL.
std::vector<std::string> list_remote_files(HttpClient& http, const HubSettings& settings,
                                           const ModelName& model);

/// Whether the text is `digits` hexadecimal digits in lower case.
bool is_hash(std::string_view text, std::size_t digits);

inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

}  // namespace paceline
