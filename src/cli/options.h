#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/serve_command.h"

// The commands' options, as data. Those of the engine and of sampling come from the tables in
// options/. Only run.cpp knows the parser.

namespace paceline::cli {

struct Option {
  std::string name;   ///< "--name", "-n,--name", or "NAME" for a positional argument.
  std::string value;  ///< What its value is called in the help; empty for a flag.
  std::string help;
  /// Called for each time that it is given. Throws Error for a bad value.
  std::function<void(const std::string&)> set;
  /// Called once every value is set, since the last one counts. May be empty.
  std::function<void()> check;
  bool required = false;
  bool names_input = false;  ///< Its value is a file that the command reads.
  bool is_list = false;      ///< Each value adds to those before.
};

using Options = std::vector<Option>;

// Each returns options that write into its argument.
Options model_options(std::string& model);
Options engine_options(EngineOptions& engine);
Options sampling_options(SamplingParams& params);
Options chat_options(ChatArguments& chat);
Options generate_options(GenerateArguments& generate);
Options batch_options(BatchArguments& batch);
Options table_options(batch::TableOptions& table);
Options serve_options(ServeArguments& arguments);

}  // namespace paceline::cli
