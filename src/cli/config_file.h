#pragma once

#include <string>
#include <vector>

#include "cli/command_table.h"

namespace paceline::cli {

/// An option, and the values that it was given.
struct Setting {
  const Option* option;
  std::vector<std::string> values;
  std::string place;  ///< "FILE:LINE: " for one from a file, to start its errors with.
};

struct Config {
  std::vector<std::string> models;
  std::vector<Setting> settings;  ///< A later one overrides an earlier one.
};

/// What a TOML file says to `command`. Its keys are the flags' names. Those at the top are for
/// every command that has them, and those in a table such as [serve] for that one. Throws Error,
/// with the line, for a key that no command would take.
Config read_config(const std::string& path, const Command& command, const Commands& commands);

}  // namespace paceline::cli
