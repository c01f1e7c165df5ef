#pragma once

#include <cstddef>

#include "backend/cpu/layout.h"

namespace paceline::cpu {

/// The formats that q8 and q4 are kept in. Ours use more of Q4_K's multipliers than GGUF's 6 bits.
inline constexpr ElementType kQ8Type = ElementType::q8_0;
inline constexpr ElementType kQ4Type = ElementType::q4_k;

/// One column of a quantised panel, as BlockLayout describes it.
class PanelColumn {
 public:
  PanelColumn(ElementType type, std::byte* panel, int blocks, int column);

  void put(int index, const CodedBlock& block) const;
  CodedBlock get(int index) const;

 private:
  std::byte* word(int block, int offset, int step) const;
  /// Calls `move(field of block, its place in the panel)` for each scale and multiplier.
  template <class Block, class Move>
  void for_each_scale(int index, Block& block, Move move) const;

  const ElementFormat& format_;
  BlockLayout layout_;
  std::byte* groups_;
  std::byte* blocks_;
  int column_;
};

}  // namespace paceline::cpu
