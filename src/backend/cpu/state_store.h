#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "backend/cpu/thread_pool.h"
#include "base/system.h"

namespace paceline::cpu {

/// A state's parts lie together, so only the states in use take up memory.
class CpuStateStore : public StateStore {
 public:
  explicit CpuStateStore(const StateShape& shape);

  static std::size_t bytes(const StateShape& shape);
  /// What a part's rows are padded to.
  static int stride(int width) { return round_up(width, kPanelWidth); }

  float* part(BlockId block, int part) const { return state(block) + offsets_[part]; }
  void copy(std::span<const SlotCopy> copies, ThreadPool& threads) const;
  std::span<std::byte> memory(BlockId block) const {
    return as_writable_bytes(std::span(state(block), floats()));
  }
  void discard(BlockId block);

 private:
  std::size_t floats() const { return offsets_.back(); }
  float* state(BlockId block) const {
    return reinterpret_cast<float*>(memory_.data()) + block * floats();
  }

  std::vector<std::size_t> offsets_;  ///< Of each part, and then of the end.
  Pages memory_;
};

inline float* state_of(const Batch& batch, const Batch::Sequence& sequence,
                       const StatePlace& place) {
  return static_cast<CpuStateStore*>(place.store)
      ->part(batch.state(sequence, place.group), place.part);
}

}  // namespace paceline::cpu
