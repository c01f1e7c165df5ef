#pragma once

#include "backend/cpu/generic/prelude.h"

namespace paceline::cpu {

/// All that a product must know of a format, once its codes are bytes.
struct BlockKind {
  int bits;    ///< Of those bytes that are in use.
  int bias;    ///< A byte stands for itself less this.
  int runs;    ///< Of steps that have a scale of their own.
  int minima;  ///< None, one, or one for each run.

  constexpr explicit BlockKind(const ElementFormat& format)
      : bits(format.has_table() ? std::countr_zero(2U * format.bias) : std::max(format.bits, 4)),
        bias(format.bias),
        runs(std::max(1, format.multipliers)),
        minima(format.minima()) {}
};

template <ElementType kType>
inline constexpr auto kBiasedTable = [] {
  std::array<std::uint8_t, 16> table{};
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = values_of(format_of(kType).table)[i] + format_of(kType).bias;
  return table;
}();

/// Goes down a panel of one of GGUF's formats, from some column on, and gives a vector at a time.
template <class F, ElementType kType>
class BlockReader {
 public:
  using I = typename F::Int;
  static constexpr ElementFormat kFormat = format_of(kType);
  static constexpr BlockLayout kLayout = BlockLayout(kFormat);
  static constexpr BlockKind kKind = BlockKind(kFormat);
  /// The cache lines that a block takes, with its share of the group's.
  static constexpr int kLines =
      divide_up(kLayout.size + kLayout.group_size / CodedBlock::kGroup, 64);

  BlockReader(const std::byte* panel, int blocks, int column, int first = 0)
      : groups_(panel + 2 * column),
        block_(panel + kLayout.first_block(blocks) + first * kLayout.size),
        codebook_(kFormat.codebook > 0 ? codebook_of(kType) : nullptr),
        column_(column),
        index_(first) {}

  const std::byte* place() const { return block_; }
  void next() {
    block_ += kLayout.size;
    ++index_;
  }

  /// Steps come in order, and an even one may leave something in `kept` for the next.
  [[gnu::always_inline]] I bytes(int step, int vector, I& kept) const {
    if constexpr (kFormat.codebook > 0) {
      if (step % 2 == 0) kept = signed_nibbles(step / 2, vector);
      return look_up(kBiasedTable<kType>.data(), field(kept, step % 2 * 4, 4, 0));
    }
    constexpr int kLow = kLayout.low_bits;
    constexpr int kExtra = kFormat.bits - kLow;
    if constexpr (kLow == 8) return words(0, step, vector);
    const I low = field(words(0, step * kLow / 8, vector), step * kLow % 8, kLow, 0);
    if constexpr (kFormat.has_table()) return look_up(kBiasedTable<kType>.data(), low);
    if constexpr (kExtra == 0) return low;
    return low | field(words(kLayout.high_bits, step * kExtra / 8, vector), step * kExtra % 8,
                       kExtra, kLow);
  }

  [[gnu::always_inline]] F scales(int run, int vector) const {
    if constexpr (kFormat.has_exponent()) {
      const I exponents = small(kLayout.scales, vector) & I::splat(0xff);
      return as_floats(exponents << 23) * F::splat(0.5F);
    } else if constexpr (kFormat.multipliers == 0) {
      return F::load_f16(block_ + kLayout.scales + 2 * (column_ + vector * kLanes));
    } else if constexpr (kFormat.codebook > 0) {
      const F size = to_floats(small(kLayout.scales, vector) >> 4 * run & I::splat(15));
      return shared(0, vector) *
             fma(size, F::splat(2 * kFormat.scale_unit()), F::splat(kFormat.scale_unit()));
    } else {
      const I stored = small(kLayout.scales + run * kPanelWidth, vector);
      return shared(0, vector) * to_floats(kKind.minima == 2 ? stored & I::splat(15) : stored);
    }
  }

  [[gnu::always_inline]] F minima(int run, int vector) const {
    if constexpr (kFormat.multipliers == 0) {
      return F::load_f16(block_ + kLayout.minima + 2 * (column_ + vector * kLanes));
    } else if constexpr (kKind.minima == 2) {
      const I stored = small(kLayout.scales + run * kPanelWidth, vector);
      return shared(1, vector) * to_floats(stored >> 4 & I::splat(15));
    } else {
      return shared(1, vector) * to_floats(small(kLayout.minima, vector));
    }
  }

 private:
  /// Moves `bits` of each byte from one place in it to another, and clears the rest.
  [[gnu::always_inline]] static I field(I bytes, int from, int bits, int to) {
    return moved(bytes, from, to) & I::splat((((1 << bits) - 1) << to) * 0x01010101U);
  }
  [[gnu::always_inline]] static I moved(I x, int from, int to) {
    return from == to ? x : from < to ? x << (to - from) : x >> (from - to);
  }

  [[gnu::always_inline]] I words(int offset, int step, int vector) const {
    return I::load(block_ + offset + step * BlockLayout::kStepBytes +
                   4 * (column_ + vector * kLanes));
  }
  /// A byte for each column.
  [[gnu::always_inline]] I small(int offset, int vector) const {
    return I::load_signed_bytes(block_ + offset + column_ + vector * kLanes);
  }
  /// The group's scales, or its minima.
  [[gnu::always_inline]] F shared(int which, int vector) const {
    return F::load_f16(groups_ + index_ / CodedBlock::kGroup * kLayout.group_size +
                       2 * (which * kPanelWidth + vector * kLanes));
  }

  [[gnu::always_inline]] I entry(int index, int vector) const {
    I number = moved(words(0, index / 4, vector), index % 4 * 8, 0) & I::splat(0xff);
    if constexpr (kFormat.codebook > 256) {
      const I high = moved(small(kLayout.high_entries, vector), index * 8 / kFormat.entries(), 8);
      number = number | (high & I::splat(kFormat.codebook - 256));
    }
    return look_up_words(codebook_, number);
  }

  /// Two steps' codes, as low and high nibbles.
  [[gnu::always_inline]] I signed_nibbles(int pair, int vector) const {
    const I signs = moved(words(kLayout.high_bits, 0, vector), pair, 3) & I::splat(-0x77777778);
    if constexpr (kFormat.entries() == 4) return entry(pair, vector) | signs;
    return entry(2 * pair, vector) | entry(2 * pair + 1, vector) << 4 | signs;
  }

  const std::byte* groups_;
  const std::byte* block_;
  const std::uint32_t* codebook_;
  int column_;
  unsigned index_;
};

}  // namespace paceline::cpu
