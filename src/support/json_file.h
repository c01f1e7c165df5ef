#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "paceline/types.h"

namespace paceline {

/// Keeps keys in the order written, because that order reaches prompts through chat templates.
/// Looking up a key is linear, so iterate over a large object.
using Json = nlohmann::ordered_json;

/// Copying, comparing and printing a value all recurse, so its depth must be bounded.
inline constexpr int kMaxJsonDepth = 128;

/// Parses in linear time, however many keys an object has, and skips a byte order mark. Throws an
/// Error of kind `on_failure` that starts with `name` and says where the text went wrong.
Json parse_json(std::string_view text, std::string_view name,
                ErrorKind on_failure = ErrorKind::bad_model);

/// Reads one of a model's JSON files, which must hold an object.
Json read_json_file(const std::filesystem::path& path);
/// The same from a file's text.
Json parse_json_object(std::string_view text, std::string_view name);

}  // namespace paceline
