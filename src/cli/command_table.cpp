#include "cli/command_table.h"

#include <algorithm>

#include "cli/completion.h"
#include "cli/serve_command.h"
#include "cli/vllm_flags.h"

namespace paceline::cli {
namespace {

constexpr const char* kGenerateExamples = R"(Examples:
  paceline generate HuggingFaceTB/SmolLM2-360M-Instruct 'Why is the sky blue?'
  paceline generate ./model --system 'Summarise this.' - < report.txt
  paceline generate ./model --raw --max-tokens 50 'Once upon a time')";

constexpr const char* kChatExamples =
    R"(Each line or paste is a message. Ctrl-C stops an answer, and /help lists the commands.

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

constexpr const char* kPullExamples =
    R"(Prints where each model is. Other commands download by themselves what they lack.

Example:
  paceline pull HuggingFaceTB/SmolLM2-360M-Instruct)";

constexpr const char* kListExamples =
    R"(The cache is Hugging Face's, so what other programs fetched is listed too.

Example:
  paceline list HuggingFaceTB/)";

constexpr const char* kRemoveExamples =
    R"(Each name is one line of `paceline list`. Programs that share the cache lose it too.

Example:
  paceline rm HuggingFaceTB/SmolLM2-360M-Instruct)";

constexpr const char* kCompletionExamples = R"(Examples:
  source <(paceline completion bash)    # in ~/.bashrc
  source <(paceline completion zsh)     # in ~/.zshrc, after compinit
  paceline completion fish | source     # in ~/.config/fish/config.fish)";

Options joined(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> all_models(const Arguments& arguments) {
  std::vector<std::string> models = arguments.more_models;
  models.insert(models.begin(), arguments.model.name);
  return models;
}

OptionGroup sampling_group(SamplingParams& params) {
  return {"Sampling (the model's defaults are in its generation_config.json)",
          sampling_options(params)};
}

/// Each has only the options that are its own.
Commands engine_commands(Arguments& a, Console& console) {
  return {
      {"generate",
       "Stream one answer",
       kGenerateExamples,
       {{"Options", joined(generate_options(a.generate), chat_options(a.generate.chat))},
        sampling_group(a.generate.chat.params)},
       [&] { return run_generate(a.model, a.generate, console); }},
      {"chat",
       "Hold a conversation",
       kChatExamples,
       {{"Options", chat_options(a.chat)}, sampling_group(a.chat.params)},
       [&] { return run_chat(a.model, a.chat, console); }},
      {"batch",
       "Run a file of requests",
       kBatchExamples,
       {{"Options", batch_options(a.batch)},
        {"Tables (CSV, TSV or JSONL; --max-tokens is 256)", table_options(a.batch.job.table)},
        {"Defaults for fields that a line omits", sampling_options(a.batch.job.defaults)}},
       [&] { return run_batch(a.model, a.batch, console); }},
      {"serve",
       "Serve OpenAI's and Anthropic's APIs",
       kServeExamples,
       {{"Options", joined({more_models_option(a.more_models)}, serve_options(a.serve))},
        {"Defaults for fields that a request omits", sampling_options(a.serve.defaults)}},
       [&] { return run_serve(all_models(a), a.model.options, a.serve); }},
      {"tokenize",
       "Turn standard input into token ids",
       kTokenizeExamples,
       {},
       [&] { return run_tokenize(a.model); }},
      {"bench",
       "Measure the engine against this machine's limits",
       kBenchExamples,
       {},
       [&] { return run_bench(a.model, console); }},
  };
}

Commands other_commands(Arguments& a, Console& console) {
  const Options models = {model_option(a.model.name), more_models_option(a.more_models)};
  const Option filter{"TEXT", "", "Only the names that hold this", models.front().set};
  Option shell{"SHELL", "bash|zsh|fish", "", [&](const std::string& name) { a.shell = name; }};
  shell.required = true;
  return {
      {"pull",
       "Download models",
       kPullExamples,
       {{"Options", joined(models, {config_option()})}},
       [&] { return run_pull(all_models(a), console); }},
      {"list",
       "List the downloaded models",
       kListExamples,
       {{"Options", {filter}}},
       [&] { return run_list(a.model.name); }},
      {"rm",
       "Delete downloaded models",
       kRemoveExamples,
       {{"Options", models}},
       [&] { return run_remove(all_models(a), console); }},
      {"completion",
       "Print what makes a shell complete these commands",
       kCompletionExamples,
       {{"Options", {shell}}},
       [&] { return run_completion(a.shell); }},
  };
}

}  // namespace

const Option* Command::find(std::string_view flag) const {
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) {
      if (option.long_name() == flag) return &option;
    }
  }
  return nullptr;
}

std::vector<std::string> Command::shown_flags() const {
  std::vector<std::string> flags;
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) {
      if (!group.title.empty() && !option.is_positional()) flags.push_back(option.long_name());
    }
  }
  flags.emplace_back("--help");
  return flags;
}

std::vector<const Option*> Command::positionals() const {
  std::vector<const Option*> found;
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) {
      if (option.is_positional()) found.push_back(&option);
    }
  }
  return found;
}

Commands make_commands(Arguments& arguments, Console& console) {
  Commands commands = engine_commands(arguments, console);
  for (Command& command : commands) {
    OptionGroup engine{"Engine", engine_options(arguments.model.options)};
    // It needs no engine, but one set of options should serve every command.
    if (command.name == "tokenize") {
      engine.title.clear();
      for (Option& option : engine.options) option.check = nullptr;
    }
    command.groups.insert(command.groups.begin(),
                          {"Options", {model_option(arguments.model.name), config_option()}});
    command.groups.push_back(std::move(engine));
    command.groups.push_back({"", vllm_flags(arguments.model)});
  }
  for (Command& command : other_commands(arguments, console))
    commands.push_back(std::move(command));
  return commands;
}

const Command* find_command(const Commands& commands, std::string_view name) {
  const auto found = std::ranges::find(commands, name, &Command::name);
  return found == commands.end() ? nullptr : &*found;
}

}  // namespace paceline::cli
