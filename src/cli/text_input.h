#pragma once

#include <string>

// Each reads a file, or standard input for "-", and throws Error unless it gets valid text.

namespace paceline::cli {

/// From UTF-8 or UTF-16, without a byte order mark.
std::string read_text(const std::string& path);
/// The very bytes, which must be UTF-8.
std::string read_exact_text(const std::string& path);

}  // namespace paceline::cli
