#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"

// The commands, as data. The parser, the config file, suggestions and completion all read this.

namespace paceline::cli {

struct OptionGroup {
  std::string title;  ///< Empty keeps it out of the help, and of what is suggested.
  Options options;
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<OptionGroup> groups;
  std::function<int()> run;

  /// By its long name, dashes included. Null if there is none.
  const Option* find(std::string_view flag) const;
  /// The long names of the flags that the help lists.
  std::vector<std::string> shown_flags() const;
  std::vector<const Option*> positionals() const;
};

using Commands = std::vector<Command>;

/// Where the options' values go.
struct Arguments {
  ModelArguments model;
  std::vector<std::string> more_models;
  GenerateArguments generate;
  ChatArguments chat;
  BatchArguments batch;
  server::ServerOptions serve;
  std::string shell;
};

/// Both must outlive the commands.
Commands make_commands(Arguments& arguments, Console& console);

/// Null if there is none.
const Command* find_command(const Commands& commands, std::string_view name);

}  // namespace paceline::cli
