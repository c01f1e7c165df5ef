#include "cli/options.h"

#include <fmt/format.h>

#include <limits>
#include <utility>

#include "cli/text_input.h"
#include "cli/values.h"
#include "support/error.h"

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

template <class Target>
Option integer(Text name, Target& target, int least, Text help) {
  return {name, "N", help, [&target, least](Text given) {
            target = static_cast<int>(parse_integer(given, least, std::numeric_limits<int>::max()));
          }};
}

Option number(Text name, std::optional<float>& target, float least, float most, Text help) {
  return {name, "X", help, [=, &target](Text given) { target = parse_number(given, least, most); }};
}

template <class Value, class Target>
Option choice(Text name, Target& target, std::vector<std::pair<std::string_view, Value>> choices,
              Text help) {
  std::vector<std::string_view> names;
  names.reserve(choices.size());
  for (const auto& named : choices) names.push_back(named.first);
  return {name, fmt::format("{}", fmt::join(names, "|")), help,
          [=, &target](Text given) { target = choices[parse_choice(given, names)].second; }};
}

Option required(Option option) {
  option.required = true;
  return option;
}

std::string read_filled_file(Text path) {
  std::string source = read_text(path);
  if (source.empty()) fail(ErrorKind::invalid_argument, "names the empty file {}", path);
  return source;
}

}  // namespace

Options model_options(std::string& model) {
  return {required(text("MODEL", "", model, "A Hugging Face name, a folder or a GGUF file"))};
}

Options engine_options(EngineOptions& engine) {
  return {
      choice<WeightType>("--weights", engine.weights,
                         {{"f32", WeightType::f32},
                          {"bf16", WeightType::bf16},
                          {"q8", WeightType::q8},
                          {"q4", WeightType::q4},
                          {"stored", WeightType::stored}},
                         "Precision to run at (default: q8; stored for a GGUF)"),
      choice<KvType>(
          "--kv-type", engine.kv_type,
          {{"f32", KvType::f32}, {"f16", KvType::f16}, {"bf16", KvType::bf16}, {"q8", KvType::q8}},
          "Precision of the KV cache"),
      integer("--max-model-len", engine.max_model_len, 1, "Context limit (default: the model's)"),
      integer("--kv-tokens", engine.kv_tokens, 1, "Size of the KV pool (default: by free memory)"),
      {"--kv-memory", "SIZE", "The same in bytes, such as 2GiB",
       [&engine](Text given) { engine.kv_memory = parse_size(given); }},
      integer("--max-seqs", engine.max_seqs, 1, "Most requests running at once"),
      integer("--max-batch-tokens", engine.max_batch_tokens, 1, "Most rows in one step"),
      flag("--no-prefix-cache", engine.prefix_cache, false, "Compute every prompt afresh"),
      integer("--steps-per-schedule", engine.steps_per_schedule, 1,
              "Steps that one plan may serve"),
      {"--draft", "LIST", "none, lookup (default), a model or head, or a,b",
       [&engine](Text given) { engine.draft = parse_list(given); }},
      integer("--draft-tokens", engine.draft_tokens, 0, "Fixed draft size (default: what pays)"),
      choice<std::string_view>("--device", engine.device, {{"cpu", "cpu"}, {"cuda", "cuda"}},
                               "Where the model runs (default: cpu)"),
      integer("--threads", engine.threads, 1, "Compute threads (default: the usable cores)"),
      text("--isa", "NAME", engine.isa, "Instruction set (default: the best present)"),
      {"--chat-template", "FILE", "Jinja template to use instead of the model's",
       [&engine](Text given) { engine.chat_template = read_filled_file(given); }},
  };
}

Options sampling_options(SamplingParams& params) {
  return {
      integer("--max-tokens", params.max_tokens, 1,
              "Longest answer (default: to the context limit)"),
      number("--temperature", params.temperature, 0, 100, "0 always takes the likeliest token"),
      integer("--top-k", params.top_k, -1, "Keep the N likeliest tokens; 0 keeps all"),
      number("--top-p", params.top_p, 0, 1, "Keep the likeliest tokens that sum to X"),
      number("--min-p", params.min_p, 0, 1, "Keep tokens of at least X times the best"),
      number("--repetition-penalty", params.repetition_penalty, 0, 100,
             "Above 1 discourages tokens already seen"),
      {"--seed", "N", "The same seed gives the same answer",
       [&params](Text given) { params.seed = parse_seed(given); }},
      {"--stop", "TEXT", "End an answer at this text; may be repeated",
       [&params](Text given) { params.stop.push_back(given); }},
      flag("--ignore-eos", params.ignore_eos, true, "Go on past the model's end token"),
  };
}

Options chat_options(ChatArguments& chat) {
  return {text("--system", "TEXT", chat.system, "A system message")};
}

Options generate_options(GenerateArguments& generate) {
  return {required(text("PROMPT", "", generate.prompt, "The text, or - to read standard input")),
          flag("--raw", generate.raw, true, "Continue the text, without the chat template")};
}

Options batch_options(BatchArguments& batch) {
  batch::JobOptions& job = batch.job;
  return {
      required(text("-i,--input", "FILE", job.input, "Requests, one a line; - is standard input")),
      text("-o,--output", "FILE", job.output, "Results (default: -, standard output)"),
      flag("--resume", job.resume, true, "Keep the output's whole lines, run the rest"),
      integer("--limit", job.limit, 0, "Run only the first N requests"),
      choice<batch::Format>("--format", job.format,
                            {{"jsonl", batch::Format::jsonl}, {"text", batch::Format::text}},
                            "For programs (default) or for people"),
      text("--stats", "FILE", batch.stats_path, "Write the run's figures as JSON"),
  };
}

Options serve_options(server::ServerOptions& serve) {
  return {
      text("--host", "HOST", serve.host, "Address to listen on (default: 127.0.0.1)"),
      {"--port", "N", "Port (default: 8000); 0 takes a free one",
       [&serve](Text given) { serve.port = static_cast<int>(parse_integer(given, 0, 65535)); }},
      text("--served-model-name", "NAME", serve.model, "The only name served (default: any)"),
      text("--api-key", "KEY", serve.api_key, "What clients must send (or PACELINE_API_KEY)"),
      integer("--max-queue", serve.max_queue, 0, "Most requests waiting (default: 1024)"),
  };
}

Options table_options(batch::TableOptions& table) {
  return {
      text("--prompt", "TEXT", table.prompt, "Ask this of each row; {Column} is its cell"),
      {"--system-file", "FILE", "The system message for every row",
       [&table](Text given) { table.system = read_filled_file(given); }},
      {"--json-schema", "FILE", "Answers follow it, and its properties become columns",
       [&table](Text given) { table.json_schema = read_filled_file(given); }},
  };
}

}  // namespace paceline::cli
