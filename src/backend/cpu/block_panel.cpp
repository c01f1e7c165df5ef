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
[[gnu::always_inline]] inline Words squeeze(const Words& codes, int first, int bits) {
  Words words{};
#pragma GCC unroll 8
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

/// Loading spends its time here, so each type gets code of its own.
template <ElementType kType>
class PanelColumn {
 public:
  PanelColumn(std::byte* panel, int blocks, int column)
      : groups_(panel), blocks_(panel + kLayout.first_block(blocks)), column_(column) {}

  void put(int index, const CodedBlock& given) const;
  CodedBlock get(int index) const;

 private:
  std::byte* at(int block, int offset) const { return blocks_ + block * kLayout.size + offset; }
  /// These move `count` steps' words.
  void put_words(int block, int offset, int count, const Words& words) const;
  Words get_words(int block, int offset, int count) const;
  void put_entries(int index, const CodedBlock& block, const Words& codes) const;
  void get_entries(int index, CodedBlock& block) const;
  /// Calls `move(field of block, its place in the panel)` for each scale and multiplier.
  template <class Move>
  void for_each_scale(int index, CodedBlock& block, Move move) const;
  int high_entry_bits() const { return 8 / kFormat.entries(); }

  static constexpr ElementFormat kFormat = format_of(kType);
  static constexpr BlockLayout kLayout = BlockLayout(kFormat);
  std::byte* groups_;
  std::byte* blocks_;
  int column_;
};

template <ElementType kType>
void PanelColumn<kType>::put_words(int block, int offset, int count, const Words& words) const {
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i)
    std::memcpy(at(block, offset + i * BlockLayout::kStepBytes + 4 * column_), &words[i], 4);
}

template <ElementType kType>
Words PanelColumn<kType>::get_words(int block, int offset, int count) const {
  Words words{};
  for (int i = 0; i < count; ++i)
    std::memcpy(&words[i], at(block, offset + i * BlockLayout::kStepBytes + 4 * column_), 4);
  return words;
}

template <ElementType kType>
template <class Move>
void PanelColumn<kType>::for_each_scale(int index, CodedBlock& block, Move move) const {
  std::byte* const scales = at(index, kLayout.scales);
  std::byte* const minima = at(index, kLayout.minima);
  std::byte* const group = groups_ + index / CodedBlock::kGroup * kLayout.group_size;
  if (kFormat.has_exponent()) return move(block.exponent, scales + column_);
  const bool grouped = kFormat.multipliers > 0;
  move(block.scale, (grouped ? group : scales) + 2 * column_);
  const int last = kLayout.minima - kLayout.scales - kPanelWidth;
  if (grouped) {
    move(block.multipliers[1], scales + last + column_);
    move(block.multipliers[0], scales + column_);
  }
  if (!kFormat.minimum) return;
  move(block.minimum, (grouped ? group + 2 * kPanelWidth : minima) + 2 * column_);
  if (!grouped || kFormat.minima() == 2) return;
  for (std::int8_t& multiplier : block.minimum_multipliers) move(multiplier, minima + column_);
}

template <ElementType kType>
void PanelColumn<kType>::put_entries(int index, const CodedBlock& block, const Words& codes) const {
  Words low{};
  unsigned high = 0;
  for (int i = 0; i < kFormat.entries(); ++i) {
    low[i / 4] |= (block.entries[i] & 255U) << i % 4 * 8;
    high |= block.entries[i] >> 8 << i * high_entry_bits();
  }
  put_words(index, 0, kFormat.entries() / 4, low);
  if (kFormat.codebook > 256)
    at(index, kLayout.high_entries)[column_] = static_cast<std::byte>(high);
  Words signs{};
  for (int step = 0; step < kSteps; ++step)
    signs[0] |= (codes[step] >> 3 & kEachByte) << sign_bit(step);
  put_words(index, kLayout.high_bits, 1, signs);
}

template <ElementType kType>
void PanelColumn<kType>::get_entries(int index, CodedBlock& block) const {
  const Words low = get_words(index, 0, kFormat.entries() / 4);
  const auto high = static_cast<unsigned>(at(index, kLayout.high_entries)[column_]);
  for (int i = 0; i < kFormat.entries(); ++i) {
    block.entries[i] = ((low[i / 4] >> i % 4 * 8 & 255) | high >> i * high_entry_bits() << 8) &
                       (kFormat.codebook - 1);
  }
  const std::uint32_t stored = get_words(index, kLayout.high_bits, 1)[0];
  std::uint32_t signs = 0;
  for (int i = 0; i < CodedBlock::kSize; ++i)
    signs |= (stored >> (i % 4 * 8 + sign_bit(i / 4)) & 1) << i;
  block.look_up_entries(kType, signs);
}

template <ElementType kType>
void PanelColumn<kType>::put(int index, const CodedBlock& given) const {
  CodedBlock block = given;
  auto& [first, second] = block.multipliers;
  if (kFormat.codebook > 0) first = static_cast<std::int8_t>(first / 2 | second / 2 << 4);
  for (int half = 0; kFormat.minima() == 2 && half < 2; ++half) {
    block.multipliers[half] =
        static_cast<std::int8_t>(block.multipliers[half] | block.minimum_multipliers[half] << 4);
  }
  for_each_scale(index, block,
                 [](const auto& field, std::byte* to) { std::memcpy(to, &field, sizeof field); });

  const auto codes = std::bit_cast<Words>(block.codes);
  if (kFormat.codebook > 0) return put_entries(index, block, codes);
  constexpr int kLow = kLayout.low_bits;
  constexpr int kExtra = kFormat.bits - kLow;
  put_words(index, 0, kLow, squeeze(codes, 0, kLow));
  put_words(index, kLayout.high_bits, kExtra, squeeze(codes, kLow, kExtra));
}

template <ElementType kType>
CodedBlock PanelColumn<kType>::get(int index) const {
  CodedBlock block;
  for_each_scale(index, block, [](auto& field, const std::byte* from) {
    std::memcpy(&field, from, sizeof field);
  });
  for (int half = 0; half < 2; ++half) {
    const auto stored = static_cast<std::uint8_t>(block.multipliers[half]);
    if (kFormat.codebook > 0)
      block.multipliers[half] = static_cast<std::int8_t>(2 * (stored >> 4 * half & 15) + 1);
    if (kFormat.minima() != 2) continue;
    block.multipliers[half] = static_cast<std::int8_t>(stored & 15);
    block.minimum_multipliers[half] = static_cast<std::int8_t>(stored >> 4);
  }
  if (kFormat.codebook > 0) {
    get_entries(index, block);
    return block;
  }
  const int low = kLayout.low_bits;
  const int extra = kFormat.bits - low;
  Words codes{};
  add_unsqueezed(get_words(index, 0, low), 0, low, codes);
  add_unsqueezed(get_words(index, kLayout.high_bits, extra), low, extra, codes);
  std::memcpy(block.codes, codes.data(), sizeof block.codes);
  return block;
}

template <ElementType kType>
[[gnu::flatten]] void repack(const std::byte* row, int blocks, std::byte* panel, int column) {
  constexpr int kUnit = format_of(kType).unit_elements;
  const PanelColumn<kType> packed(panel, blocks, column);
  CodedBlock decoded[CodedBlock::kGroup];
  for (int first = 0; first < blocks * kInputBlock; first += kUnit) {
    decode_blocks(kType, row + stored_bytes(kType, first), kUnit, decoded);
    for (int i = 0; i < kUnit / kInputBlock; ++i) packed.put(first / kInputBlock + i, decoded[i]);
  }
}

template <ElementType kType>
void unpack(const std::byte* panel, int blocks, int column, float* weights) {
  const PanelColumn<kType> packed(const_cast<std::byte*>(panel), blocks, column);
  for (int b = 0; b < blocks; ++b) packed.get(b).to_floats(kType, weights + b * kInputBlock);
}

/// Calls `function` with a quantised type as a constant.
template <int kIndex = 0, class Function>
void with_constant(ElementType type, Function function) {
  constexpr auto kType = static_cast<ElementType>(kIndex);
  if constexpr (is_quantised(kType)) {
    if (type == kType) return function(std::integral_constant<ElementType, kType>());
  }
  if constexpr (kIndex + 1 < kElementTypes) with_constant<kIndex + 1>(type, function);
}

}  // namespace

void repack_column(ElementType type, const std::byte* row, int blocks, std::byte* panel,
                   int column) {
  with_constant(type, [&](auto constant) { repack<constant>(row, blocks, panel, column); });
}

void unpack_column(ElementType type, const std::byte* panel, int blocks, int column,
                   float* weights) {
  with_constant(type, [&](auto constant) { unpack<constant>(panel, blocks, column, weights); });
}

}  // namespace paceline::cpu
