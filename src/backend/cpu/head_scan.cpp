#include "backend/cpu/head_scan.h"

#include <algorithm>

#include "backend/cpu/state_store.h"

namespace paceline::cpu {
namespace {

std::size_t head_floats(const HeadScan::Rule& rule) {
  return std::size_t{1} * rule.key_size * CpuStateStore::stride(rule.value_size);
}

}  // namespace

void HeadScan::run(const Batch& batch, const Rule& rule) {
  static_assert(kMaxStateSide <= kMaxHeadSize);
  const std::size_t each = choose_targets(batch) * head_floats(rule);
  float* const spares = spares_.reserve<float>(each * threads_.size());
  threads_.run(static_cast<int>(batch.sequences().size()) * rule.heads, [&](int task, int thread) {
    run_head(batch, rule, batch.sequences()[task / rule.heads], task % rule.heads,
             spares + thread * each);
  });
}

int HeadScan::choose_targets(const Batch& batch) {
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

void HeadScan::run_head(const Batch& batch, const Rule& rule, const Batch::Sequence& sequence,
                        int head, float* spares) const {
  const std::size_t size = head_floats(rule);
  float* const own = state_of(batch, sequence, rule.state) + head * size;
  if (sequence.computed == 0) std::fill_n(own, size, 0.0F);
  const auto state_after = [&](int row) {
    const int target = row < 0 ? kOwnState : targets_[row];
    return target == kOwnState ? own : target == kNowhere ? nullptr : spares + target * size;
  };

  ScanToken tokens[kScanTokens];
  alignas(64) float outputs[kScanTokens][kMaxHeadSize];
  const int end = sequence.first_row + sequence.known_rows + sequence.draft_rows;
  for (int first = sequence.first_row; first < end; first += kScanTokens) {
    const int count = std::min(kScanTokens, end - first);
    for (int i = 0; i < count; ++i) {
      tokens[i] = rule.token_of(first + i, head);
      tokens[i].from = state_after(batch.rows()[first + i].parent);
      tokens[i].to = state_after(first + i);
      tokens[i].output = outputs[i];
    }
    rule.advance({tokens, count, rule.key_size, rule.value_size});
    for (int i = 0; i < count; ++i) rule.finish(first + i, head, outputs[i]);
  }
}

}  // namespace paceline::cpu
