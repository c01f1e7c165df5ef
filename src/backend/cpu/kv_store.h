#pragma once

#include <span>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "backend/cpu/thread_pool.h"
#include "base/system.h"

namespace paceline::cpu {

/// A block's layers and heads lie together, so only the blocks in use take up memory.
class CpuKvStore : public KvStore {
 public:
  explicit CpuKvStore(const KvShape& shape);

  static std::size_t bytes(const KvShape& shape);

  const KvShape& shape() const { return shape_; }
  HeadCache head(int layer, int head) const;
  void copy(std::span<const SlotCopy> copies, ThreadPool& threads) const;
  std::span<std::byte> memory(BlockId block) const {
    return {first_head_.keys(block), first_head_.block_stride};
  }
  void discard(BlockId block) {
    memory_.discard(block * first_head_.block_stride, first_head_.block_stride);
  }

 private:
  KvShape shape_;
  HeadCache first_head_;
  std::size_t head_bytes_;
  Pages memory_;
};

inline const CpuKvStore& on_cpu(const KvStore& store) {
  return static_cast<const CpuKvStore&>(store);
}

}  // namespace paceline::cpu
