#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "options/parsing.h"
#include "server/server.h"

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

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_flag() const { return !is_positional() && value.empty(); }
  std::string long_name() const { return name.substr(name.find(',') + 1); }
};

using Options = std::vector<Option>;

template <class Value, class Target>
Option choice_option(const std::string& name, Target& target,
                     std::vector<std::pair<std::string_view, Value>> choices,
                     const std::string& help) {
  std::vector<std::string_view> names;
  names.reserve(choices.size());
  for (const auto& named : choices) names.push_back(named.first);
  return {name, fmt::format("{}", fmt::join(names, "|")), help,
          [names, choices = std::move(choices), &target](const std::string& given) {
            target = choices[parse_choice(given, names)].second;
          }};
}

// Each returns options that write into its argument.
Option model_option(std::string& model);
Option more_models_option(std::vector<std::string>& models);
Option config_option();  ///< The parser reads it itself, before any other.
Options engine_options(EngineOptions& engine);
/// Those of the engine's, under their other names.
Options engine_aliases(EngineOptions& engine);
Options sampling_options(SamplingParams& params);
Options chat_options(ChatArguments& chat);
Options generate_options(GenerateArguments& generate);
Options batch_options(BatchArguments& batch);
Options table_options(batch::TableOptions& table);
Options serve_options(server::ServerOptions& serve);

}  // namespace paceline::cli
