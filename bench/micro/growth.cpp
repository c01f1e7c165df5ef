// How a step's time grows with its rows and its context, on random weights in the shapes of Llama 3
// 8B. It has an eighth of the layers and of the vocabulary, which is still far beyond any cache.

#include <benchmark/benchmark.h>

#include <numeric>
#include <vector>

#include "model/decoder.h"
#include "model/random_checkpoint.h"
#include "model/transformer.h"

namespace paceline {
namespace {

constexpr int kMostRows = 64;
constexpr int kContext = 8192;
constexpr ModelLimits kLimits{kContext / kBlockTokens, kMostRows, kMostRows, kContext};

/// With `sequences` that each hold `context` tokens and add `rows`.
Batch make_batch(int sequences, int context, int rows) {
  Batch batch(kLimits.pool_blocks);
  std::vector<BlockId> blocks(divide_up(context + rows, kBlockTokens));
  std::vector<TokenId> tokens(rows);
  for (int sequence = 0; sequence < sequences; ++sequence) {
    std::iota(blocks.begin(), blocks.end(), sequence * static_cast<int>(blocks.size()));
    std::iota(tokens.begin(), tokens.end(), sequence);
    batch.want_logits(batch.add_sequence(blocks, context, tokens));
  }
  return batch;
}

std::unique_ptr<Model> make_model(Backend& backend) {
  const Architecture shape =
      llama_of({128256 / 8, 4096, 14336, 32 / 8, 32, 8, 128, kContext}).build();
  const auto weights = std::make_shared<Weights>(
      load_weights(backend, shape, *make_random_checkpoint(shape, 1), WeightType::q8));
  auto model = make_decoder(backend, weights, {KvType::q8}, kLimits);

  // Blocks that were never written would all be one cached page of zeros.
  model->forward(make_batch(1, 0, kBlockTokens));
  std::vector<SlotCopy> copies(kLimits.pool_blocks - 1);
  for (int i = 0; i < std::ssize(copies); ++i)
    copies[i] = {0, (i + 1) * kBlockTokens, kBlockTokens};
  model->edit_cache(0, {copies});
  return model;
}

void step(benchmark::State& state) {
  static const auto backend = make_backend({});
  static const auto model = make_model(*backend);
  const Batch batch =
      make_batch(static_cast<int>(state.range(0)), static_cast<int>(state.range(1)) - 1, 1);
  for ([[maybe_unused]] const auto iteration : state) model->forward(batch);
}

BENCHMARK(step)
    ->ArgNames({"streams", "context"})
    ->ArgsProduct({benchmark::CreateDenseRange(1, kMostRows, 1), {48}})
    ->ArgsProduct({{1}, benchmark::CreateDenseRange(1024, kContext, 1024)})
    ->Iterations(2)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace paceline
