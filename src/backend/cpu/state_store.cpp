#include "backend/cpu/state_store.h"

#include <algorithm>

namespace paceline::cpu {
namespace {

std::vector<std::size_t> offsets_of(const StateShape& shape) {
  std::vector<std::size_t> offsets = {0};
  for (const auto [rows, width] : shape.parts) {
    offsets.push_back(offsets.back() + std::size_t{1} * rows * CpuStateStore::stride(width));
  }
  return offsets;
}

}  // namespace

CpuStateStore::CpuStateStore(const StateShape& shape)
    : offsets_(offsets_of(shape)), memory_(bytes(shape), Pages::Size::huge) {}

std::size_t CpuStateStore::bytes(const StateShape& shape) {
  return shape.blocks * offsets_of(shape).back() * sizeof(float);
}

void CpuStateStore::copy(std::span<const SlotCopy> copies, ThreadPool& threads) const {
  if (copies.empty()) return;
  constexpr std::size_t kPiece = 1 << 16;
  threads.run(static_cast<int>(divide_up(floats(), kPiece)), [&](int piece, int /*thread*/) {
    const std::size_t first = piece * kPiece;
    for (const SlotCopy& copy : copies) {
      std::copy_n(state(copy.from / kBlockTokens) + first, std::min(kPiece, floats() - first),
                  state(copy.to / kBlockTokens) + first);
    }
  });
}

void CpuStateStore::discard(BlockId block) {
  memory_.discard(block * floats() * sizeof(float), floats() * sizeof(float));
}

}  // namespace paceline::cpu
