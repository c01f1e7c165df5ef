#include "cli/options.h"

#include <fmt/format.h>

#include <cctype>
#include <utility>

#include "cli/text_input.h"
#include "options/checks.h"
#include "options/flags.h"
#include "options/parsing.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

using Text = const std::string&;

Option flag(Text name, bool& target, bool value, Text help) {
  return {name, "", help, [&target, value](Text) { target = value; }};
}

template <class Target>
Option text(Text name, Text value, Target& target, Text help) {
  return {name, value, help, [&target](Text given) { target = given; }};
}

Option texts(Text name, Text value, std::vector<std::string>& target, Text help) {
  Option option{name, value, help, [&target](Text given) { target.push_back(given); }};
  option.is_list = true;
  return option;
}

template <class Target>
Option integer(Text name, Target& target, int least, Text help) {
  return {name, "N", help,
          [&target, least](Text given) { target = parse_integer(given, least, kNoLimit); }};
}

Option required(Option option) {
  option.required = true;
  return option;
}

Option input_file(Option option) {
  option.names_input = true;
  return option;
}

/// As one row of a CSV, so that a label in quotes may hold a comma.
std::vector<std::string> split_labels(Text list) {
  batch::RowSplitter splitter({.delimiter = ','});
  require_utf8(list, "text");
  splitter.feed(list);
  splitter.finish();
  std::optional<batch::Record> row = splitter.next();
  if (!row || !row->problem.empty() || splitter.next()) {
    fail(ErrorKind::invalid_argument, "must be one line of labels with commas between, not {}",
         quote_for_error(list));
  }
  return std::move(row->cells);
}

std::string read_filled_file(Text path) {
  std::string source = read_text(path);
  if (source.empty()) fail(ErrorKind::invalid_argument, "names the empty file {}", path);
  return source;
}

std::string help_line(const FlagText& flag) {
  std::string line = flag.help;
  line.front() = static_cast<char>(std::toupper(line.front()));
  return flag.default_text.empty() ? line
                                   : fmt::format("{} (default: {})", line, flag.default_text);
}

template <class Owner>
Option row_option(const OptionRow<Owner>& row, std::string_view name, Owner& owner) {
  const OptionValue initial = row.member.get(Owner{});
  OptionSpec named = row.spec;
  named.name = name;
  const FlagText flag = describe_flag(named, initial);
  const auto set = [&row, &owner, initial](Text given) {
    const std::string text =
        row.spec.type == OptionType::file_text ? read_filled_file(given) : given;
    row.member.set(owner, parse_flag(row.spec, text, initial, row.member.get(owner)));
  };
  const auto check = [&row, &owner, name = flag.name] {
    check_value(name, row.spec, row.member.get(owner));
  };
  return {flag.name,
          flag.value,
          help_line(flag),
          set,
          check,
          /*required=*/false,
          /*names_input=*/row.spec.type == OptionType::file_text,
          /*is_list=*/row.spec.type == OptionType::texts};
}

template <class Owner>
Options row_options(OptionTable<Owner> table, Owner& owner) {
  Options options;
  for (const OptionRow<Owner>& row : table) {
    if (row.spec.has_flag) options.push_back(row_option(row, row.spec.name, owner));
  }
  return options;
}

}  // namespace

Option model_option(std::string& model) {
  return required(text("MODEL", "", model, "A Hugging Face name, a folder or a GGUF file"));
}

Option more_models_option(std::vector<std::string>& models) {
  return texts("MORE", "", models, "Further models");
}

Option config_option() {
  return input_file({"--config", "FILE", "Options in TOML, which flags override", [](Text) {}});
}

Options engine_aliases(EngineOptions& engine) {
  Options options;
  for (const OptionRow<EngineOptions>& row : engine_table()) {
    for (const std::string_view alias : row.spec.aliases) {
      if (alias.empty() || !row.spec.has_flag) continue;
      options.push_back(row_option(row, alias, engine));
      if (!options.back().name.starts_with("--no-")) continue;
      options.push_back({"-" + options.back().name.substr(std::string_view("--no").size()), "", "",
                         [&row, &engine](Text) { row.member.set(engine, true); }});
    }
  }
  return options;
}

Options engine_options(EngineOptions& engine) { return row_options(engine_table(), engine); }

Options sampling_options(SamplingParams& params) { return row_options(sampling_table(), params); }

Options chat_options(ChatArguments& chat) {
  const auto follow_schema = [&chat](Text path) {
    chat.params.constraint = {.kind = Constraint::Kind::json_schema,
                              .source = read_filled_file(path)};
  };
  const auto check_schema = [&chat] { check_constraint(*chat.params.constraint); };
  return {text("--system", "TEXT", chat.system, "A system message"),
          {"--system-file", "FILE", "The same, from a file",
           [&chat](Text path) { chat.system = read_filled_file(path); }},
          {"--json-schema", "FILE", "Answers follow it", follow_schema, check_schema}};
}

Options generate_options(GenerateArguments& generate) {
  return {required(text("PROMPT", "", generate.prompt, "The text, or - to read standard input")),
          flag("--raw", generate.raw, true, "Continue the text, without the chat template")};
}

Options batch_options(BatchArguments& batch) {
  batch::JobOptions& job = batch.job;
  return {
      required(input_file(
          text("-i,--input", "FILE", job.input, "Requests, one a line; - is standard input"))),
      text("-o,--output", "FILE", job.output, "Results (default: -, standard output)"),
      flag("--resume", job.resume, true, "Keep the output's whole lines, run the rest"),
      flag("--retry-failed", job.retry_failed, true, "As --resume, and run the failed ones again"),
      integer("--limit", job.limit, 0, "Run only the first N requests"),
      choice_option<batch::Format>("--format", job.format,
                                   {{"jsonl", batch::Format::jsonl}, {"text", batch::Format::text}},
                                   "For programs (default) or for people"),
      text("--stats", "FILE", batch.stats_path, "Write the run's figures as JSON"),
  };
}

Options serve_options(server::ServerOptions& serve) {
  return {
      text("--host", "HOST", serve.host, "Address to listen on (default: 127.0.0.1)"),
      {"--port", "N", "Port (default: 8000); 0 takes a free one",
       [&serve](Text given) { serve.port = parse_integer(given, 0, 65535); }},
      texts("--served-model-name", "NAME", serve.names, "The name served; one for each model"),
      text("--api-key", "KEY", serve.api_key, "What clients must send (or PACELINE_API_KEY)"),
      integer("--max-queue", serve.max_queue, 0, "Most requests waiting (default: 1024)"),
  };
}

Options table_options(batch::TableOptions& table) {
  return {
      text("--prompt", "TEXT", table.prompt, "Ask this of each row; {Column} is its cell"),
      text("--system", "TEXT", table.system, "The system message for every row"),
      input_file({"--system-file", "FILE", "The same, from a file",
                  [&table](Text given) { table.system = read_filled_file(given); }}),
      input_file({"--json-schema", "FILE", "Answers follow it, and its properties become columns",
                  [&table](Text given) { table.json_schema = read_filled_file(given); }}),
      {"--choices", "A,B,C", "Answer with one of these, and give its probability",
       [&table](Text given) { table.choices = split_labels(given); }},
  };
}

}  // namespace paceline::cli
