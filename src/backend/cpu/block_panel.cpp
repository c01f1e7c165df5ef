#include "backend/cpu/block_panel.h"

#include <cstring>

namespace paceline::cpu {
namespace {

constexpr int kSteps = BlockLayout::kSteps;
constexpr std::uint32_t kEachByte = 0x01010101;
constexpr std::uint32_t kLowNibbles = 0xf * kEachByte;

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

PanelColumn::PanelColumn(ElementType type, std::byte* panel, int blocks, int column)
    : format_(format_of(type)),
      layout_(format_),
      groups_(panel),
      blocks_(panel + layout_.first_block(blocks)),
      column_(column) {}

std::byte* PanelColumn::word(int block, int offset, int step) const {
  return blocks_ + block * layout_.size + offset + step * BlockLayout::kStepBytes + column_ * 4;
}

template <class Block, class Move>
void PanelColumn::for_each_scale(int index, Block& block, Move move) const {
  std::byte* const scales = blocks_ + index * layout_.size + layout_.scales;
  std::byte* const minima = blocks_ + index * layout_.size + layout_.minima;
  std::byte* const group = groups_ + index / CodedBlock::kGroup * layout_.group_size;
  if (format_.has_exponent()) return move(block.exponent, scales + column_);
  const bool grouped = format_.multipliers > 0;
  move(block.scale, (grouped ? group : scales) + 2 * column_);
  for (int half = 0; grouped && half < 2; ++half) {
    move(block.multipliers[half],
         scales + (format_.multipliers - 1) * half * kPanelWidth + column_);
  }
  if (!format_.minimum) return;
  move(block.minimum, (grouped ? group + 2 * kPanelWidth : minima) + 2 * column_);
  if (grouped) move(block.minimum_multiplier, minima + column_);
}

void PanelColumn::put(int index, const CodedBlock& block) const {
  for_each_scale(index, block,
                 [](const auto& field, std::byte* to) { std::memcpy(to, &field, sizeof field); });
  std::uint32_t codes[kSteps];
  std::memcpy(codes, block.codes, sizeof codes);
  std::byte* const low = word(index, 0, 0);
  if (format_.bits == 8) {
    for (int step = 0; step < kSteps; ++step)
      std::memcpy(low + step * BlockLayout::kStepBytes, &codes[step], 4);
    return;
  }
  for (int step = 0; step < kSteps; step += 2) {
    const std::uint32_t nibbles = (codes[step] & kLowNibbles) | (codes[step + 1] & kLowNibbles)
                                                                    << 4;
    std::memcpy(low + step / 2 * BlockLayout::kStepBytes, &nibbles, 4);
  }
  const int extra = format_.bits - 4;
  if (extra == 0) return;
  std::uint32_t high[2] = {};
  for (int step = 0; step < kSteps; ++step) {
    high[step * extra / 8] |= (codes[step] >> 4 & kLowNibbles) << step * extra % 8;
  }
  for (int i = 0; i < extra; ++i) std::memcpy(word(index, layout_.high_bits, i), &high[i], 4);
}

CodedBlock PanelColumn::get(int index) const {
  CodedBlock block;
  for_each_scale(index, block, [](auto& field, const std::byte* from) {
    std::memcpy(&field, from, sizeof field);
  });
  const auto read = [&](int offset, int step) {
    std::uint32_t value = 0;
    std::memcpy(&value, word(index, offset, step), sizeof value);
    return value;
  };
  const int extra = format_.bits - 4;
  for (int step = 0; step < kSteps; ++step) {
    std::uint32_t codes =
        format_.bits == 8 ? read(0, step) : read(0, step / 2) >> step % 2 * 4 & kLowNibbles;
    if (format_.bits == 5 || format_.bits == 6) {
      const std::uint32_t high = read(layout_.high_bits, step * extra / 8) >> step * extra % 8;
      codes |= (high & ((1U << extra) - 1) * kEachByte) << 4;
    }
    std::memcpy(block.codes + 4 * step, &codes, sizeof codes);
  }
  return block;
}

}  // namespace

void repack_column(ElementType type, const std::byte* row, int blocks, std::byte* panel,
                   int column) {
  const PanelColumn packed(type, panel, blocks, column);
  const int unit = format_of(type).unit_elements;
  CodedBlock decoded[CodedBlock::kGroup];
  for (int first = 0; first < blocks * kInputBlock; first += unit) {
    decode_blocks(type, row + stored_bytes(type, first), unit, decoded);
    for (int i = 0; i < unit / kInputBlock; ++i) packed.put(first / kInputBlock + i, decoded[i]);
  }
}

void unpack_column(ElementType type, const std::byte* panel, int blocks, int column,
                   float* weights) {
  const PanelColumn packed(type, const_cast<std::byte*>(panel), blocks, column);
  for (int b = 0; b < blocks; ++b) packed.get(b).to_floats(type, weights + b * kInputBlock);
}

}  // namespace paceline::cpu
