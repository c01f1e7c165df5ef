// Loading a large vocabulary, and encoding with it. The vocabulary is made up, so that nothing has
// to be downloaded; the normalizer and the split pattern are Qwen's.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "text/text_codec.h"

namespace paceline {
namespace {

constexpr std::size_t kTokens = 150'000;
constexpr std::string_view kStages = R"json(
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
     "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "use_regex": false}]})json";

class MadeUpTokenizer {
 public:
  MadeUpTokenizer() {
    std::vector<std::string> tokens = {"Ġ"};
    for (char letter = 'a'; letter <= 'z'; ++letter) tokens.emplace_back(1, letter);
    std::set<std::string> known;
    std::mt19937 random(1);
    std::string merges = R"(["x", "x"])";
    known.insert(tokens.emplace_back("xx"));
    while (tokens.size() < kTokens) {
      const std::string left = tokens[random() % tokens.size()];
      const std::string right = tokens[1 + random() % 26];
      if (!known.insert(left + right).second) continue;
      tokens.push_back(left + right);
      merges += fmt::format(",\n      [\"{}\", \"{}\"]", left, right);
    }
    std::string vocab;
    for (std::size_t id = 0; id < tokens.size(); ++id) {
      vocab += fmt::format("{}\n      \"{}\": {}", id == 0 ? "" : ",", tokens[id], id);
      if (!tokens[id].starts_with("Ġ")) words += ' ' + tokens[id];
    }
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "tokenizer.json") << fmt::format(
        R"({{{}, "model": {{"vocab": {{{}}}, "merges": [{}]}}}})", kStages, vocab, merges);
  }
  ~MadeUpTokenizer() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("paceline-text-{}", getpid());
  std::string words;
};

const MadeUpTokenizer& made_up() {
  static const MadeUpTokenizer kTokenizer;
  return kTokenizer;
}

void load(benchmark::State& state) {
  const std::filesystem::path& folder = made_up().folder;
  while (state.KeepRunning()) benchmark::DoNotOptimize(TextCodec::load(folder));
}

void encode(benchmark::State& state, const std::string& text) {
  const TextCodec codec = TextCodec::load(made_up().folder);
  while (state.KeepRunning()) benchmark::DoNotOptimize(codec.encode_prompt(text));
  state.SetBytesProcessed(state.iterations() * std::ssize(text));
}

void encode_words(benchmark::State& state) { encode(state, made_up().words); }
void encode_one_letter(benchmark::State& state) { encode(state, std::string(state.range(0), 'x')); }

BENCHMARK(load)->Unit(benchmark::kMillisecond);
BENCHMARK(encode_words)->Unit(benchmark::kMillisecond);
BENCHMARK(encode_one_letter)->Arg(20'000)->Arg(200'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace paceline
