#include "backend/cpu/delta_scan.h"

#include <algorithm>

#include "backend/cpu/state_store.h"
#include "backend/portable_math.h"

namespace paceline::cpu {
namespace {

double softplus(double x) { return x < 30 ? portable_log(1 + portable_exp(x)) : x; }

std::size_t head_floats(const DeltaRule& rule) {
  return std::size_t{1} * rule.key_size * CpuStateStore::stride(rule.value_size);
}

/// All but where the token's states and its output are.
DeltaToken token_of(const DeltaRule& rule, int row, int head) {
  const int key_head =
      rule.keys_in_turn ? head % rule.key_heads : head / (rule.value_heads / rule.key_heads);
  const float* const heads = on_cpu(*rule.heads).row(row);
  const float* const rates = on_cpu(*rule.rates).row(row);
  const double step = softplus(rates[rule.value_heads + head] + on_cpu(*rule.bias).data()[head]);
  return {.query = heads + key_head * rule.key_size,
          .key = heads + (rule.key_heads + key_head) * rule.key_size,
          .value = heads + 2 * rule.key_heads * rule.key_size + head * rule.value_size,
          .decay = static_cast<float>(portable_exp(on_cpu(*rule.decay).data()[head] * step)),
          .rate = static_cast<float>(portable_sigmoid(rates[head]))};
}

}  // namespace

void DeltaScan::run(const Batch& batch, const DeltaRule& rule) {
  static_assert(kMaxDeltaHeadSize <= kMaxHeadSize);
  const std::size_t each = choose_targets(batch) * head_floats(rule);
  float* const spares = spares_.reserve<float>(each * threads_.size());
  threads_.run(static_cast<int>(batch.sequences().size()) * rule.value_heads,
               [&](int task, int thread) {
                 run_head(batch, rule, batch.sequences()[task / rule.value_heads],
                          task % rule.value_heads, spares + thread * each);
               });
}

int DeltaScan::choose_targets(const Batch& batch) {
  const auto rows = batch.rows();
  targets_.assign(rows.size(), kOwnState);
  last_child_.assign(rows.size(), -1);
  for (int row = 0; row < batch.row_count(); ++row) {
    if (rows[row].parent >= 0) last_child_[rows[row].parent] = row;
  }
  int spares = 0;
  free_spares_.clear();
  for (int row = 0; row < batch.row_count(); ++row) {
    if (batch.guess(row) < 0) continue;
    const int parent = rows[row].parent;
    if (last_child_[parent] == row && targets_[parent] >= 0)
      free_spares_.push_back(targets_[parent]);
    if (last_child_[row] < 0) {
      targets_[row] = kNowhere;
    } else if (free_spares_.empty()) {
      targets_[row] = spares++;
    } else {
      targets_[row] = free_spares_.back();
      free_spares_.pop_back();
    }
  }
  return spares;
}

void DeltaScan::run_head(const Batch& batch, const DeltaRule& rule, const Batch::Sequence& sequence,
                         int head, float* spares) const {
  const std::size_t size = head_floats(rule);
  float* const own = state_of(batch, sequence, rule.state) + head * size;
  if (sequence.computed == 0) std::fill_n(own, size, 0.0F);
  const auto state_after = [&](int row) {
    const int target = row < 0 ? kOwnState : targets_[row];
    return target == kOwnState ? own : target == kNowhere ? nullptr : spares + target * size;
  };

  DeltaToken tokens[kDeltaTokens];
  alignas(64) float outputs[kDeltaTokens][kMaxHeadSize];
  const int end = sequence.first_row + sequence.known_rows + sequence.draft_rows;
  for (int first = sequence.first_row; first < end; first += kDeltaTokens) {
    const int count = std::min(kDeltaTokens, end - first);
    for (int i = 0; i < count; ++i) {
      tokens[i] = token_of(rule, first + i, head);
      tokens[i].from = state_after(batch.rows()[first + i].parent);
      tokens[i].to = state_after(first + i);
      tokens[i].output = outputs[i];
    }
    kernels_.advance_delta({tokens, count, rule.key_size, rule.value_size});
    for (int i = 0; rule.output != nullptr && i < count; ++i)
      finish(rule, first + i, head, outputs[i]);
  }
}

void DeltaScan::finish(const DeltaRule& rule, int row, int head, float* values) const {
  const int column = head * rule.value_size;
  kernels_.scale({.input = values,
                  .width = rule.value_size,
                  .norm = on_cpu(*rule.norm).data(),
                  .norm_epsilon = rule.norm_epsilon,
                  .factor = 1,
                  .output = values});
  kernels_.gate(values, on_cpu(*rule.gates).row(row) + rule.first_gate + column, rule.value_size,
                Activation::silu);
  std::copy_n(values, rule.value_size, on_cpu(*rule.output).row(row) + column);
}

}  // namespace paceline::cpu
