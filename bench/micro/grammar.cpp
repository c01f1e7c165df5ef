// What structured output costs on the host: compiling a schema, and finding and applying masks.
// The vocabulary is that of the model folder or GGUF file in PACELINE_BENCH_MODEL, or else a
// made-up one of 152,000 tokens. PACELINE_BENCH_SCHEMAS names a file of lines with a "schema" each.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <random>

#include "backend/backend.h"
#include "grammar/compiler.h"
#include "grammar/cursor.h"
#include "support/json_file.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

const Constraint kTicket = {Constraint::Kind::json_schema, R"({"type": "object", "properties": {
  "customer": {"type": "string"}, "email": {"type": "string", "format": "email"},
  "category": {"enum": ["billing", "shipping", "bug", "other"]},
  "priority": {"type": "integer", "minimum": 1, "maximum": 5},
  "opened": {"type": "string", "format": "date-time"},
  "summary": {"type": "string", "maxLength": 200},
  "items": {"type": "array", "maxItems": 10, "items": {"$ref": "#/$defs/item"}}},
  "required": ["customer", "email", "category", "priority", "opened", "summary", "items"],
  "$defs": {"item": {"type": "object", "required": ["sku", "price"], "properties": {
    "sku": {"type": "string", "pattern": "^[A-Z]{3}-\\d{4}$"},
    "price": {"anyOf": [{"type": "number", "minimum": 0}, {"type": "null"}]}}}}})"};

/// Three of Pydantic's HttpUrl.
const Constraint kUrls = {Constraint::Kind::json_schema, R"({"type": "object", "properties": {
  "a": {"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083},
  "b": {"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083},
  "c": {"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083}}})"};

constexpr std::string_view kAnswer =
    R"({"customer": "Ana Torres", "email": "ana@example.com", "category": "billing", )"
    R"("priority": 2, "opened": "2024-03-09T10:15:00Z", "summary": "She was charged twice for )"
    R"(one order, and asks for the second payment to be returned.", "items": [{"sku": )"
    R"("KBD-0042", "price": 59.9}, {"sku": "MSE-1200", "price": null}]})";

/// Words, of which a few in a hundred hold quotes, brackets, line ends or part of a character.
Vocabulary made_up_vocabulary() {
  Vocabulary vocabulary = TextCodec::of_bytes().vocabulary();
  std::mt19937 random(1);
  while (vocabulary.size() < 152'000) {
    const std::string_view letters =
        random() % 25 == 0 ? "\"\",:{}[]\n\\.\xE4" : "etaoinshrdlucmfwypgb";
    std::string word = random() % 2 == 0 ? " " : "";
    for (auto size = 2 + random() % 7; size > 0; --size) word += letters[random() % letters.size()];
    vocabulary.add(word, TokenKind::normal);
  }
  return vocabulary;
}

const Vocabulary& vocabulary() {
  static const char* const model = std::getenv("PACELINE_BENCH_MODEL");
  static const Vocabulary loaded =
      model ? TextCodec::load(model).vocabulary() : made_up_vocabulary();
  return loaded;
}

/// A grammar that has found no masks yet: trailing spaces make the schema new to the compiler.
std::shared_ptr<const grammar::Grammar> fresh_grammar(const Constraint& like = kTicket) {
  static grammar::Compiler compiler(vocabulary(), vocabulary().size(), {});
  static int count = 0;
  return compiler.compile({like.kind, like.source + std::string(++count % 32, ' ')});
}

/// Free text, and calls of so many tools that each take a ticket.
Constraint tools(int count) {
  Json tags = Json::array();
  for (int index = 0; index < count; ++index) {
    const Json arguments = {
        {"type", "json_schema"}, {"strict", false}, {"json_schema", Json::parse(kTicket.source)}};
    tags.push_back({{"begin", "<tool_call>" + std::to_string(index)},
                    {"content", arguments},
                    {"end", "</tool_call>"}});
  }
  const Json format = {{"type", "triggered_tags"}, {"triggers", {"<tool_call>"}}, {"tags", tags}};
  return {Constraint::Kind::structural_tag, format.dump()};
}

/// Calls `use` with the mask of each token of the answer, and returns how many there were.
int write_answer(const grammar::Grammar& grammar,
                 FunctionRef<void(std::span<const std::uint64_t>)> use) {
  grammar::Cursor cursor(grammar);
  int count = 0;
  for (std::string_view rest = kAnswer; !rest.empty(); ++count) {
    use(cursor.allowed(true));
    const TokenId token = grammar.tokens().all.longest_prefix(rest);
    if (!cursor.advance(token)) std::abort();
    rest.remove_prefix(vocabulary().bytes(token).size());
  }
  return count;
}

void report_per_token(benchmark::State& state, int tokens) {
  using benchmark::Counter;
  state.counters["per_token"] =
      Counter(tokens, Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void index_vocabulary(benchmark::State& state) {
  const Vocabulary& words = vocabulary();
  for (auto _ : state) benchmark::DoNotOptimize(grammar::TokenIndex(words, words.size(), {}));
}

void compile(benchmark::State& state, const Constraint& constraint) {
  fresh_grammar();
  for (auto _ : state) benchmark::DoNotOptimize(fresh_grammar(constraint));
}

/// In CPU time, which a busy machine changes least. A refusal's time counts too.
void compile_each_schema(benchmark::State& state) {
  const char* const path = std::getenv("PACELINE_BENCH_SCHEMAS");
  std::vector<Constraint> schemas;
  std::ifstream file(path != nullptr ? path : "");
  for (std::string line; std::getline(file, line);) {
    schemas.push_back({Constraint::Kind::json_schema, Json::parse(line).at("schema").dump()});
  }
  if (schemas.empty()) return state.SkipWithError("PACELINE_BENCH_SCHEMAS names no schemas");
  fresh_grammar();
  std::vector<double> milliseconds;
  int refused = 0;
  for (auto _ : state) {
    for (const Constraint& schema : schemas) {
      const std::clock_t start = std::clock();
      try {
        fresh_grammar(schema);
      } catch (const Error&) {
        ++refused;
      }
      milliseconds.push_back(1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  std::ranges::sort(milliseconds);
  state.counters = {{"schemas", static_cast<double>(schemas.size())},
                    {"refused", refused},
                    {"median_ms", milliseconds[milliseconds.size() / 2]},
                    {"p99_ms", milliseconds[milliseconds.size() * 99 / 100]},
                    {"most_ms", milliseconds.back()}};
}

void masks(benchmark::State& state, const Constraint& constraint, bool first_answer) {
  auto grammar = fresh_grammar(constraint);
  int tokens = write_answer(*grammar, [](auto) {});
  for (auto _ : state) {
    state.PauseTiming();
    if (first_answer) grammar = fresh_grammar(constraint);
    state.ResumeTiming();
    tokens = write_answer(*grammar, [](auto mask) { benchmark::DoNotOptimize(mask); });
  }
  report_per_token(state, tokens);
}

/// Masks and greedy draws together. The two cases differ by what the sampler pays for a mask.
void draws(benchmark::State& state, bool masked) {
  const auto backend = make_backend({.threads = 1});
  const auto logits = backend->make_rows(1, vocabulary().size());
  const auto picks = backend->make_picks();
  std::vector<float> values(vocabulary().size());
  std::mt19937 random(1);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  backend->write_rows(*logits, values);
  const auto grammar = fresh_grammar();
  int tokens = 0;
  for (auto _ : state) {
    tokens = write_answer(*grammar, [&](std::span<const std::uint64_t> mask) {
      const Draw draw{.allowed = mask.first(masked ? mask.size() : 0)};
      backend->draw(*logits, {&draw, 1}, *picks);
      backend->read(*picks);
    });
  }
  report_per_token(state, tokens);
}

BENCHMARK(index_vocabulary)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(compile, schema, kTicket)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(compile, urls, kUrls)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(compile, thirty_tools, tools(30))->Unit(benchmark::kMillisecond);
BENCHMARK(compile_each_schema)->Iterations(1)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(masks, first_answer, kTicket, true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(masks, later_answers, kTicket, false)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(masks, first_free_text, tools(1), true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(masks, later_free_text, tools(1), false)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(draws, masked, true)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(draws, unmasked, false)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace paceline
