#pragma once

#include <map>
#include <string>
#include <string_view>

namespace paceline {

/// The members of a zip archive, by name, as parts of `archive`. None may be compressed. Errors
/// call the archive `name`.
std::map<std::string_view, std::string_view> read_zip(std::string_view archive,
                                                      const std::string& name);

}  // namespace paceline
