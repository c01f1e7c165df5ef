#include "backend/cpu/block_panel.h"

#include <array>
#include <bit>
#include <cstring>

namespace paceline::cpu {
namespace {

constexpr int kSteps = BlockLayout::kSteps;
constexpr std::uint32_t kEachByte = 0x01010101;

using Words = std::array<std::uint32_t, kSteps>;

constexpr std::uint32_t low_of_each_byte(int bits) { return ((1U << bits) - 1) * kEachByte; }

/// Takes `bits` of each code, from bit `first` on, and lays as many steps together as fit.
Words squeeze(const Words& codes, int first, int bits) {
  Words words{};
  for (int step = 0; step < kSteps; ++step) {
    words[step * bits / 8] |= (codes[step] >> first & low_of_each_byte(bits)) << step * bits % 8;
  }
  return words;
}

void add_unsqueezed(const Words& words, int first, int bits, Words& codes) {
  for (int step = 0; step < kSteps; ++step) {
    codes[step] |= (words[step * bits / 8] >> step * bits % 8 & low_of_each_byte(bits)) << first;
  }
}

constexpr int sign_bit(int step) { return step / 2 + step % 2 * 4; }

class PanelColumn {
 public:
  PanelColumn(ElementType type, std::byte* panel, int blocks, int column)
      : type_(type),
        format_(format_of(type)),
        layout_(format_),
        groups_(panel),
        blocks_(panel + layout_.first_block(blocks)),
        column_(column) {}

  void put(int index, CodedBlock block) const;
  CodedBlock get(int index) const;

 private:
  std::byte* at(int block, int offset) const { return blocks_ + block * layout_.size + offset; }
  /// These move `count` steps' words.
  void put_words(int block, int offset, int count, const Words& words) const;
  Words get_words(int block, int offset, int count) const;
  void put_entries(int index, const CodedBlock& block, const Words& codes) const;
  void get_entries(int index, CodedBlock& block) const;
  /// Calls `move(field of block, its place in the panel)` for each scale and multiplier.
  template <class Move>
  void for_each_scale(int index, CodedBlock& block, Move move) const;
  int high_entry_bits() const { return 8 / format_.entries(); }

  ElementType type_;
  const ElementFormat& format_;
  BlockLayout layout_;
  std::byte* groups_;
  std::byte* blocks_;
  int column_;
};

void PanelColumn::put_words(int block, int offset, int count, const Words& words) const {
  for (int i = 0; i < count; ++i)
    std::memcpy(at(block, offset + i * BlockLayout::kStepBytes + 4 * column_), &words[i], 4);
}

Words PanelColumn::get_words(int block, int offset, int count) const {
  Words words{};
  for (int i = 0; i < count; ++i)
    std::memcpy(&words[i], at(block, offset + i * BlockLayout::kStepBytes + 4 * column_), 4);
  return words;
}

template <class Move>
void PanelColumn::for_each_scale(int index, CodedBlock& block, Move move) const {
  std::byte* const scales = at(index, layout_.scales);
  std::byte* const minima = at(index, layout_.minima);
  std::byte* const group = groups_ + index / CodedBlock::kGroup * layout_.group_size;
  if (format_.has_exponent()) return move(block.exponent, scales + column_);
  const bool grouped = format_.multipliers > 0;
  move(block.scale, (grouped ? group : scales) + 2 * column_);
  const int last = layout_.minima - layout_.scales - kPanelWidth;
  if (grouped) {
    move(block.multipliers[1], scales + last + column_);
    move(block.multipliers[0], scales + column_);
  }
  if (!format_.minimum) return;
  move(block.minimum, (grouped ? group + 2 * kPanelWidth : minima) + 2 * column_);
  if (!grouped || format_.minima() == 2) return;
  for (std::int8_t& multiplier : block.minimum_multipliers) move(multiplier, minima + column_);
}

void PanelColumn::put_entries(int index, const CodedBlock& block, const Words& codes) const {
  Words low{};
  unsigned high = 0;
  for (int i = 0; i < format_.entries(); ++i) {
    low[i / 4] |= (block.entries[i] & 255U) << i % 4 * 8;
    high |= block.entries[i] >> 8 << i * high_entry_bits();
  }
  put_words(index, 0, format_.entries() / 4, low);
  if (format_.codebook > 256)
    at(index, layout_.high_entries)[column_] = static_cast<std::byte>(high);
  Words signs{};
  for (int step = 0; step < kSteps; ++step)
    signs[0] |= (codes[step] >> 3 & kEachByte) << sign_bit(step);
  put_words(index, layout_.high_bits, 1, signs);
}

void PanelColumn::get_entries(int index, CodedBlock& block) const {
  const Words low = get_words(index, 0, format_.entries() / 4);
  const auto high = static_cast<unsigned>(at(index, layout_.high_entries)[column_]);
  for (int i = 0; i < format_.entries(); ++i) {
    block.entries[i] = ((low[i / 4] >> i % 4 * 8 & 255) | high >> i * high_entry_bits() << 8) &
                       (format_.codebook - 1);
  }
  const std::uint32_t stored = get_words(index, layout_.high_bits, 1)[0];
  std::uint32_t signs = 0;
  for (int i = 0; i < CodedBlock::kSize; ++i)
    signs |= (stored >> (i % 4 * 8 + sign_bit(i / 4)) & 1) << i;
  block.look_up_entries(type_, signs);
}

void PanelColumn::put(int index, CodedBlock block) const {
  auto& [first, second] = block.multipliers;
  if (format_.codebook > 0) first = static_cast<std::int8_t>(first / 2 | second / 2 << 4);
  for (int half = 0; format_.minima() == 2 && half < 2; ++half) {
    block.multipliers[half] =
        static_cast<std::int8_t>(block.multipliers[half] | block.minimum_multipliers[half] << 4);
  }
  for_each_scale(index, block,
                 [](const auto& field, std::byte* to) { std::memcpy(to, &field, sizeof field); });

  const auto codes = std::bit_cast<Words>(block.codes);
  if (format_.codebook > 0) return put_entries(index, block, codes);
  // With a constant width, these loops unroll.
  const int low = layout_.low_bits;
  put_words(index, 0, low,
            low == 8   ? codes
            : low == 4 ? squeeze(codes, 0, 4)
                       : squeeze(codes, 0, 2));
  const int extra = format_.bits - low;
  if (extra == 0) return;
  put_words(index, layout_.high_bits, extra,
            extra == 1 ? squeeze(codes, low, 1) : squeeze(codes, low, 2));
}

CodedBlock PanelColumn::get(int index) const {
  CodedBlock block;
  for_each_scale(index, block, [](auto& field, const std::byte* from) {
    std::memcpy(&field, from, sizeof field);
  });
  for (int half = 0; half < 2; ++half) {
    const auto stored = static_cast<std::uint8_t>(block.multipliers[half]);
    if (format_.codebook > 0)
      block.multipliers[half] = static_cast<std::int8_t>(2 * (stored >> 4 * half & 15) + 1);
    if (format_.minima() != 2) continue;
    block.multipliers[half] = static_cast<std::int8_t>(stored & 15);
    block.minimum_multipliers[half] = static_cast<std::int8_t>(stored >> 4);
  }
  if (format_.codebook > 0) {
    get_entries(index, block);
    return block;
  }
  const int low = layout_.low_bits;
  const int extra = format_.bits - low;
  Words codes{};
  add_unsqueezed(get_words(index, 0, low), 0, low, codes);
  add_unsqueezed(get_words(index, layout_.high_bits, extra), low, extra, codes);
  std::memcpy(block.codes, codes.data(), sizeof block.codes);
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
