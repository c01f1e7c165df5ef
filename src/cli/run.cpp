#include "cli/run.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <map>
#include <new>

#include "cli/command_table.h"
#include "cli/completion.h"
#include "cli/config_file.h"
#include "cli/suggestions.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

constexpr const char* kMainExamples = R"(Examples:
  paceline chat HuggingFaceTB/SmolLM2-360M-Instruct
  paceline batch HuggingFaceTB/SmolLM2-360M-Instruct -i in.jsonl -o out.jsonl

`paceline COMMAND --help` lists a command's options.
Exit status: 0; 1 when something failed; 2 for a wrong call.)";

/// Puts `context` before any complaint about a value.
template <class Step>
void in_context(const std::string& context, const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    fail(error.kind(), "{}{}", context, error.what());
  }
}

/// The command line's grammar, and where its values go.
class CommandLine {
 public:
  explicit CommandLine(Console& console)
      : console_(console), commands_(make_commands(arguments_, console)) {
    arguments_.model.options.reporter = console.reporter();
    app_.set_version_flag("--version", "paceline " PACELINE_VERSION, "Print the version and exit");
    app_.get_formatter()->column_width(32);
    app_.require_subcommand(0, 1);
    for (const Command& command : commands_) declare(command);
    app_.footer(kMainExamples);
  }

  int run(int argc, const char* const* argv) {
    if (argc > 1 && argv[1] == kCompleteCommand) {
      return complete_line({argv + 2, argv + argc}, commands_);
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      // Only now, since a config file may give what the command line lacks.
      for (const auto& [parsed, option] : declared_) parsed->required(option->required);
      return app_.exit(help_or_version);
    } catch (const CLI::ExtrasError&) {
      refuse_call(describe_extra());
    } catch (const CLI::ParseError& error) {
      refuse_call(error.what());
    }
    const Command* command = chosen();
    if (command == nullptr) {
      console_.say(app_.help());
      return kWrongCall;
    }
    apply(gather_settings(*command), *command);
    return command->run();
  }

 private:
  void declare(const Command& command) {
    CLI::App& app = *app_.add_subcommand(command.name, command.summary)->group("Commands");
    app.footer(command.examples);
    for (const auto& [title, options] : command.groups) {
      for (const Option& option : options) {
        CLI::Option* parsed = option.is_flag()
                                  ? app.add_flag(option.name, option.help)->disable_flag_override()
                                  : app.add_option(option.name, CLI::callback_t(), option.help);
        parsed->type_name(option.value)->group(title);
        if (!option.is_positional()) parsed->take_all();
        if (option.is_positional() && option.is_list) parsed->expected(0, -1)->allow_extra_args();
        declared_[parsed] = &option;
      }
    }
  }

  const Command* chosen() const {
    const std::vector<CLI::App*> given = app_.get_subcommands();
    return given.empty() ? nullptr : find_command(commands_, given.front()->get_name());
  }

  [[noreturn]] void refuse_call(std::string_view cause) const {
    fail(ErrorKind::invalid_argument, "{} (see `paceline {}--help`)", cause,
         chosen() == nullptr ? "" : chosen()->name + " ");
  }

  /// Names the first word that the parser had no place for.
  std::string describe_extra() const {
    std::vector<std::string> extras = app_.remaining(true);
    std::erase(extras, "--");
    const std::string word = extras.empty() ? "--" : extras.front();
    const std::string quoted = quote_for_error(word);
    if (word.starts_with('-')) {
      return fmt::format("unknown option {}{}", quoted,
                         chosen() == nullptr ? "" : suggest_flag(word, *chosen(), commands_));
    }
    if (chosen() == nullptr) {
      return fmt::format("unknown command {}{}", quoted, suggest_command(word, commands_));
    }
    return fmt::format("unexpected argument {}; text with spaces needs quotes", quoted);
  }

  /// Those of the config file, then those of the command line, each where it was last given.
  std::vector<Setting> gather_settings(const Command& command) const {
    std::vector<Setting> given;
    for (CLI::Option* parsed : app_.get_subcommands().front()->parse_order()) {
      const Option* option = declared_.at(parsed);
      std::erase_if(given, [&](const Setting& old) { return old.option == option; });
      given.push_back({option, parsed->results()});
    }
    const auto values_of = [&](const Option* option) {
      const auto found = std::ranges::find(given, option, &Setting::option);
      return found == given.end() ? std::vector<std::string>() : found->values;
    };
    const std::vector<std::string> paths = values_of(command.find("--config"));
    Config config = paths.empty() ? Config() : read_config(paths.back(), command, commands_);
    std::erase_if(config.settings,
                  [&](const Setting& old) { return !values_of(old.option).empty(); });

    std::vector<std::string> words;
    for (const Option* option : command.positionals()) {
      for (std::string& word : values_of(option)) words.push_back(std::move(word));
    }
    const bool lacks_model =
        std::ssize(words) < std::ranges::count(command.positionals(), true, &Option::required);
    std::vector<std::string> models = values_of(command.find("--model"));
    if (models.empty() && lacks_model) models = config.models;
    if (models.size() > 1 && !command.positionals().back()->is_list) {
      refuse_call(fmt::format("{} takes one model, but is given {}", command.name, models.size()));
    }
    words.insert(words.begin(), models.begin(), models.end());

    std::vector<Setting> settings = std::move(config.settings);
    std::ranges::copy_if(given, std::back_inserter(settings),
                         [](const Setting& one) { return !one.option->is_positional(); });
    add_positionals(words, command, settings);
    return settings;
  }

  void add_positionals(std::span<const std::string> words, const Command& command,
                       std::vector<Setting>& settings) const {
    for (const Option* option : command.positionals()) {
      if (words.empty()) break;
      const auto taken = words.first(option->is_list ? words.size() : 1);
      settings.push_back({option, {taken.begin(), taken.end()}});
      words = words.subspan(taken.size());
    }
    if (!words.empty()) refuse_call("unexpected argument " + quote_for_error(words.front()));
  }

  void apply(const std::vector<Setting>& settings, const Command& command) {
    for (const OptionGroup& group : command.groups) {
      for (const Option& option : group.options) {
        if (!option.required || std::ranges::count(settings, &option, &Setting::option) > 0)
          continue;
        refuse_call(option.long_name() + " is required");
      }
    }
    for (const Setting& setting : settings) {
      const Option& option = *setting.option;
      for (const std::string& value : setting.values) {
        in_context(setting.place + option.name + ' ', [&] { option.set(value); });
        if (option.names_input) arguments_.batch.job.option_files.push_back(value);
      }
    }
    // Backwards, so that the one which is blamed is the one that counted.
    for (auto setting = settings.rbegin(); setting != settings.rend(); ++setting) {
      if (setting->option->check) in_context(setting->place, setting->option->check);
    }
  }

  Console& console_;
  Arguments arguments_;
  const Commands commands_;
  CLI::App app_{"Paceline runs language models: fast, and with the same bits every time.",
                "paceline"};
  std::map<CLI::Option*, const Option*> declared_;
};

}  // namespace

int run(int argc, const char* const* argv) {
  // A limit on file size then fails a write, as a full disk does, and does not kill the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  Console console;
  try {
    return CommandLine(console).run(argc, argv);
  } catch (const Error& error) {
    console.complain(error.what());
    return error.kind() == ErrorKind::invalid_argument ? kWrongCall : kFailed;
  } catch (const std::bad_alloc&) {
    console.complain("out of memory");
  } catch (const std::exception& error) {
    console.complain(error.what());
  }
  return kFailed;
}

}  // namespace paceline::cli
