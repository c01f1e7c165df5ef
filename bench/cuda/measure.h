#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "backend/backend.h"
#include "base/numbers.h"
#include "model/transformer.h"
#include "model/weights.h"

namespace paceline::bench {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// `work` waits for the device. A first run, which loads kernels, does not count.
inline double median_seconds(int runs, FunctionRef<void()> work) {
  work();
  std::vector<double> seconds(runs);
  for (double& taken : seconds) {
    const double start = now();
    work();
    taken = now() - start;
  }
  std::ranges::sort(seconds);
  return seconds[runs / 2];
}

/// Sequences that each bring `rows` rows after `context` tokens.
struct Load {
  int sequences = 1;
  int rows = 1;
  int context = 0;

  int blocks_each() const { return divide_up(context + rows, kBlockTokens); }
};

/// Asks for the logits of each sequence's last `logit_rows` rows.
inline Batch batch_of(const Load& load, int pool_blocks, int logit_rows) {
  Batch batch(pool_blocks);
  std::vector<BlockId> blocks(load.blocks_each());
  std::vector<TokenId> tokens(load.rows);
  for (int i = 0; i < load.sequences; ++i) {
    std::iota(blocks.begin(), blocks.end(), i * load.blocks_each());
    std::iota(tokens.begin(), tokens.end(), i);
    const int last = batch.add_sequence(blocks, load.context, tokens);
    for (int row = last - logit_rows + 1; row <= last; ++row) batch.want_logits(row);
  }
  return batch;
}

/// Bytes a second of a copy on the device, reads and writes both counted.
double copy_bandwidth();
/// Operations a second of cuBLAS's product of two random bf16 matrices of 8,192 squared.
double cublas_rate();

/// Prints what each operation of a layer takes when run alone, back to back.
void print_profile(Backend& backend, const Weights& weights, const LlamaSizes& sizes,
                   KvType kv_type);

}  // namespace paceline::bench
