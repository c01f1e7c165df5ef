#pragma once

#include <string>

namespace paceline::cli {

/// A text file, or standard input for "-", as UTF-8 without a byte order mark.
std::string read_text(const std::string& path);

}  // namespace paceline::cli
