#include "cli/run.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <new>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/serve_command.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

constexpr const char* kMainExamples = R"(Examples:
  paceline chat HuggingFaceTB/SmolLM2-360M-Instruct
  paceline batch HuggingFaceTB/SmolLM2-360M-Instruct -i in.jsonl -o out.jsonl

`paceline COMMAND --help` lists a command's options.
Exit status: 0; 1 when something failed; 2 for a wrong call.)";

constexpr const char* kGenerateExamples = R"(Examples:
  paceline generate HuggingFaceTB/SmolLM2-360M-Instruct 'Why is the sky blue?'
  paceline generate ./model --system 'Summarise this.' - < report.txt
  paceline generate ./model --raw --max-tokens 50 'Once upon a time')";

constexpr const char* kChatExamples =
    R"(Each line is a message. Ctrl-C stops an answer, /clear starts again, /exit leaves.

Example:
  paceline chat HuggingFaceTB/SmolLM2-1.7B-Instruct --system 'Be brief.')";

constexpr const char* kBatchExamples =
    R"(A line is the body of an OpenAI chat or completions request, with an optional id:
  {"id": "a", "messages": [{"role": "user", "content": "Hello"}]}
  {"id": "b", "prompt": "Once upon a time", "max_tokens": 50}
Results come in the same order. A bad line gets an error line; the rest still run.

Examples:
  paceline batch HuggingFaceTB/SmolLM2-360M-Instruct -i in.jsonl -o out.jsonl
  paceline batch ./model -i in.jsonl -o out.jsonl --resume
  paceline batch ./model -i in.jsonl --limit 5 --max-tokens 100 --format text
  paceline batch ./model -i in.csv -o out.csv --prompt 'Classify: {Body}' --json-schema s.json
  paceline batch ./model -i in.csv -o out.csv --prompt 'Is this urgent? {Body}' --choices yes,no)";

constexpr const char* kServeExamples =
    R"(Point an OpenAI client at http://127.0.0.1:8000/v1, or a browser at http://127.0.0.1:8000.

Examples:
  paceline serve HuggingFaceTB/SmolLM2-360M-Instruct
  paceline serve ./model --host 0.0.0.0 --port 8080 --api-key "$KEY"
  paceline serve ./large ./small --served-model-name smart --served-model-name quick)";

constexpr const char* kTokenizeExamples = R"(Example:
  printf 'Hello there' | paceline tokenize HuggingFaceTB/SmolLM2-360M-Instruct)";

constexpr const char* kBenchExamples = R"(Example:
  paceline bench HuggingFaceTB/SmolLM2-1.7B-Instruct --threads 8)";

/// Puts the option's name before any complaint about its value.
void set_option(const Option& option, const std::string& value) {
  try {
    option.set(value);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    fail(error.kind(), "{} {}", option.name, error.what());
  }
}

/// Names the first word that the parser had no place for.
std::string describe_extra(const CLI::App& app) {
  std::vector<std::string> extras = app.remaining(true);
  std::erase(extras, "--");
  const std::string word = extras.empty() ? "--" : extras.front();
  if (word.starts_with('-')) return fmt::format("unknown option {}", quote_for_error(word));
  if (app.get_subcommands().empty())
    return fmt::format("unknown command {}", quote_for_error(word));
  return fmt::format("unexpected argument {}; text with spaces needs quotes",
                     quote_for_error(word));
}

/// The command line's grammar, and where its values go.
class CommandLine {
 public:
  explicit CommandLine(Console& console) : console_(console) {
    model_.options.reporter = console.reporter();
    app_.set_version_flag("--version", "paceline " PACELINE_VERSION, "Print the version and exit");
    app_.get_formatter()->column_width(32);
    app_.require_subcommand(0, 1);
    declare_commands();
    app_.footer(kMainExamples);
  }

  int run(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ExtrasError&) {
      refuse_call(describe_extra(app_));
    } catch (const CLI::ParseError& error) {
      refuse_call(error.what());
    }
    for (const auto& [parsed, option] : declared_) {
      for (const std::string& value : parsed->results()) {
        set_option(option, value);
        if (option.names_input) batch_.job.option_files.push_back(value);
      }
      if (parsed->count() > 0 && option.check) option.check();
    }
    if (chosen_) return chosen_();
    console_.say(app_.help());
    return kWrongCall;
  }

 private:
  [[noreturn]] void refuse_call(std::string_view cause) const {
    const std::vector<CLI::App*> given = app_.get_subcommands();
    fail(ErrorKind::invalid_argument, "{} (see `paceline {}--help`)", cause,
         given.empty() ? "" : given.front()->get_name() + " ");
  }

  /// An empty `group` keeps the options out of the help.
  void declare(CLI::App& command, const Options& options, const std::string& group = "Options") {
    for (const Option& option : options) {
      const bool is_flag = option.name.starts_with('-') && option.value.empty();
      CLI::Option* parsed =
          is_flag ? command.add_flag(option.name, option.help)->disable_flag_override()
                  : command.add_option(option.name, CLI::callback_t(), option.help);
      parsed->type_name(option.value)->required(option.required)->group(group);
      if (option.name.starts_with('-')) parsed->take_all();
      if (!option.name.starts_with('-') && option.is_list)
        parsed->expected(0, -1)->allow_extra_args();
      declared_.emplace_back(parsed, option);
    }
  }

  CLI::App& add_command(const char* name, const char* summary, const char* examples,
                        const std::function<int()>& action) {
    CLI::App& command = *app_.add_subcommand(name, summary)->group("Commands");
    command.footer(examples)->callback([this, action] { chosen_ = action; });
    declare(command, model_options(model_.name));
    return command;
  }

  void declare_commands() {
    const Options engine = engine_options(model_.options);
    const std::string sampling =
        "Sampling (the model's defaults are in its generation_config.json)";

    CLI::App& generate = add_command("generate", "Stream one answer", kGenerateExamples,
                                     [this] { return run_generate(model_, generate_, console_); });
    declare(generate, generate_options(generate_));
    declare(generate, chat_options(generate_.chat));
    declare(generate, sampling_options(generate_.chat.params), sampling);
    declare(generate, engine, "Engine");
    generate.get_option("--raw")->excludes("--system");

    CLI::App& chat = add_command("chat", "Hold a conversation", kChatExamples,
                                 [this] { return run_chat(model_, chat_, console_); });
    declare(chat, chat_options(chat_));
    declare(chat, sampling_options(chat_.params), sampling);
    declare(chat, engine, "Engine");

    CLI::App& batch = add_command("batch", "Run a file of requests", kBatchExamples,
                                  [this] { return run_batch(model_, batch_, console_); });
    declare(batch, batch_options(batch_));
    declare(batch, table_options(batch_.job.table),
            "Tables (CSV, TSV or JSONL; --max-tokens is 256)");
    declare(batch, sampling_options(batch_.job.defaults), "Defaults for fields that a line omits");
    declare(batch, engine, "Engine");

    CLI::App& serve = add_command("serve", "Serve OpenAI's and Anthropic's APIs", kServeExamples,
                                  [this] { return run_serve(model_, serve_); });
    declare(serve, serve_options(serve_));
    declare(serve, sampling_options(serve_.server.defaults),
            "Defaults for fields that a request omits");
    declare(serve, engine, "Engine");

    // It needs no engine, but one set of options should serve every command.
    Options ignored = engine;
    for (Option& option : ignored) option.check = nullptr;
    declare(add_command("tokenize", "Turn standard input into token ids", kTokenizeExamples,
                        [this] { return run_tokenize(model_); }),
            ignored, "");

    declare(add_command("bench", "Measure the engine against this machine's limits", kBenchExamples,
                        [this] { return run_bench(model_, console_); }),
            engine, "Engine");
  }

  Console& console_;
  CLI::App app_{"Paceline runs language models: fast, and with the same bits every time.",
                "paceline"};
  ModelArguments model_;
  GenerateArguments generate_;
  ChatArguments chat_;
  BatchArguments batch_;
  ServeArguments serve_;
  std::vector<std::pair<const CLI::Option*, Option>> declared_;
  std::function<int()> chosen_;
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
