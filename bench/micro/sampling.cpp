// The time to draw one token from one row of 248,320 logits, on one thread.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "backend/backend.h"

namespace paceline {
namespace {

constexpr int kVocabulary = 248'320;
constexpr int kRows = 16;

/// Like a language model's: probabilities fall as a power of the rank, and ranks lie in no order.
std::vector<float> zipf_logits() {
  std::mt19937 random(1);
  std::vector<float> logits(kRows * kVocabulary);
  for (auto row = logits.begin(); row != logits.end(); row += kVocabulary) {
    for (int rank = 0; rank < kVocabulary; ++rank) row[rank] = 20 - 1.5F * std::log1p(rank);
    std::shuffle(row, row + kVocabulary, random);
  }
  return logits;
}

void drawing(benchmark::State& state, Draw draw) {
  const auto backend = make_backend({.threads = 1});
  const auto logits = backend->make_rows(kRows, kVocabulary);
  backend->write_rows(*logits, zipf_logits());
  const auto picks = backend->make_picks();
  while (state.KeepRunning()) {
    draw.logit_row = static_cast<int>(++draw.noise.position % kRows);
    backend->draw(*logits, {&draw, 1}, *picks);
    benchmark::DoNotOptimize(backend->read(*picks)[0].token);
  }
}

/// An agent's request: 500 tokens have penalties, and it is inside a string of a schema.
void drawing_with_everything(benchmark::State& state) {
  std::vector<LogitEdit> edits(500);
  for (int i = 0; i < std::ssize(edits); ++i)
    edits[i] = {.token = 400 * i, .penalty = 0.5F, .repeated = true};
  const std::vector<std::uint64_t> allowed(kVocabulary / 64, ~std::uint64_t{0x100});
  Draw draw{.filter = {.temperature = 1, .top_p = 0.95F}};
  draw.edits = edits;
  draw.allowed = allowed;
  draw.repetition_penalty = 1.1F;
  drawing(state, draw);
}

BENCHMARK(drawing_with_everything);
BENCHMARK_CAPTURE(drawing, greedy, Draw{});
BENCHMARK_CAPTURE(drawing, greedy_top_5_logprobs, Draw{.want_logprobs = true, .top_count = 5});
BENCHMARK_CAPTURE(drawing, top_k_top_p,
                  Draw{.filter = {.temperature = 1, .top_k = 50, .top_p = 0.9F}});
BENCHMARK_CAPTURE(drawing, top_p, Draw{.filter = {.temperature = 1, .top_p = 0.9F}});
BENCHMARK_CAPTURE(drawing, min_p, Draw{.filter = {.temperature = 1, .min_p = 0.05F}});
BENCHMARK_CAPTURE(drawing, unfiltered, Draw{.filter = {.temperature = 1}});

}  // namespace
}  // namespace paceline
