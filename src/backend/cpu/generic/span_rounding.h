#pragma once

#include "backend/cpu/generic/hadamard.h"
#include "backend/cpu/generic/vector_math.h"

// From floats to spans: inputs before every product, and weights once, at load.

namespace paceline::cpu {

/// Without these, the transform would gather a span's mean into one outlier.
inline constexpr auto kSpanSigns = [] {
  std::array<float, kSpanSize> signs{};
  std::uint32_t random = 1;
  for (float& sign : signs) {
    random = random * 1664525 + 1013904223;
    sign = random >> 31 == 0 ? 1 : -1;
  }
  return signs;
}();

template <class F>
[[gnu::always_inline]] inline void flip_signs(const float* values, int count, float* flipped) {
  PACELINE_UNROLL
  for (int i = 0; i < count; i += kLanes) {
    (F::load(values + i) * F::load(kSpanSigns.data() + i)).store(flipped + i);
  }
}

/// Returns the greatest magnitude of what it writes.
template <class F>
[[gnu::always_inline]] inline float rotate_span(const float* values, int count, float* rotated) {
  flip_signs<F>(values, count, rotated);
  if (count == kSpanSize) {
    spread_run<F, kSpanSize>(rotated);
  } else {
    spread_outliers<F>(rotated, count);
  }
  return greatest_magnitude<F>(rotated, count);
}

template <class F, class Span>
[[gnu::always_inline]] inline void round_input_span(const float* values, int blocks, Span& span,
                                                    int row) {
  using I = typename F::Int;
  constexpr bool kSplit = std::is_same_v<Span, SplitInputSpan>;
  alignas(64) float rotated[kSpanSize];
  const float greatest = rotate_span<F>(values, blocks * kInputBlock, rotated);
  const F factor = quantising_factor<F>(greatest, kByteLimit);
  I total = I::splat(0);
  PACELINE_UNROLL
  for (int block = 0; block < blocks; ++block) {
    I block_total = I::splat(0);
    PACELINE_UNROLL
    for (int i = 0; i < kInputBlock; i += kLanes) {
      const I bits = I::load(rotated + block * kInputBlock + i);
      I bytes = quantise(as_floats(kSplit ? bits & I::splat(0x7fffffff) : bits), factor);
      bytes.store_low_bytes(span.values[block][row] + i);
      if constexpr (kSplit) {
        const I negative = bits >> 31;
        (I::splat(InputBlock::kBias) - negative).store_low_bytes(span.flips[block][row] + i);
        bytes = multiply_halves(bytes, negative);
      }
      block_total = block_total + bytes;
    }
    if constexpr (std::is_same_v<Span, SummedInputSpan>) {
      span.block_sums[block][row] = static_cast<std::int16_t>(sum(block_total));
    }
    total = total + block_total;
  }
  span.scales[row] = greatest * (1 / kByteLimit);
  span.offsets[row] = (kSplit ? 1 : -InputBlock::kBias) * static_cast<std::int16_t>(sum(total));
}

/// The grid nearest to a block of values from 0 to 255. Each lane tries one: the three steps around
/// the one that spans the block, each at a few places around its middle. Others hardly ever win.
template <class F>
ByteGrid search_grid(const float* values) {
  using I = typename F::Int;
  static constexpr float kWider[kLanes] = {0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2};
  static constexpr float kFurther[kLanes] = {-2.5, -1.5, -0.5, 0.5, 1.5,  2.5,  -2.5, -1.5,
                                             -0.5, 0.5,  1.5,  2.5, -1.5, -0.5, 0.5,  1.5};
  const F first = F::load(values);
  const F second = F::load(values + kLanes);
  const F high = F::splat(largest(max(first, second)));
  const F low = F::splat(-largest(F::splat(0) - min(first, second)));
  const F narrowest = fma(high - low, F::splat(1.0F / 15), F::splat(-0.5F));
  const F steps = nearest(clamp(narrowest, 1, ByteGrid::kWidestStep - 2)) + F::load(kWider);
  const F slack = F::splat(ByteGrid::kWidestStep + 1) - steps;
  const F centred = fma(steps, F::splat(-15), high + low) / (slack + slack);
  const F places = nearest(clamp(centred + F::load(kFurther), 0, 15));

  const F inverse = F::splat(1) / steps;
  const F shift = F::splat(0) - places * slack * inverse;
  F errors[2] = {F::splat(0), F::splat(0)};
  PACELINE_UNROLL
  for (int i = 0; i < kInputBlock; ++i) {
    const F code = fma(F::splat(values[i]), inverse, shift);
    const F error = code - nearest(clamp(code, 0, 15));
    errors[i % 2] = fma(error, error, errors[i % 2]);
  }

  // The grid's byte stands in the error's lowest bits, and inverting makes the least the greatest.
  const I error = as_bits((errors[0] + errors[1]) * steps * steps) & I::splat(~0xff);
  const I grid = quantise(fma(places, F::splat(16), steps - F::splat(1)), F::splat(1));
  const std::uint32_t best = ~largest(I::splat(-1) - (error | (grid & I::splat(0xff))));
  return ByteGrid::from_byte(static_cast<std::uint8_t>(best));
}

/// The weights of one output, in a panel of spans.
template <class F, int kBits>
struct SpanColumn {
  using Layout = SpanLayout<kBits>;
  static constexpr int kWords = kBits;  ///< That hold a block's codes.
  /// The widest grid reaches this far on both sides of 0, as a rotated outlier does.
  static constexpr float kLimit = kBits == 8 ? kByteLimit : 7.5F * ByteGrid::kWidestStep;

  static void pack(const float* weights, int blocks, std::byte* panel, int column) {
    for (int first = 0; first < blocks; first += kSpanBlocks, panel += Layout::kBytes) {
      const int count = std::min(kSpanBlocks, blocks - first) * kInputBlock;
      alignas(64) float rotated[kSpanSize];
      const float greatest = rotate_span<F>(weights + first * kInputBlock, count, rotated);
      // The scale must not be rounded down, or the greatest weight would not fit.
      const float unit = bf16_to_float(float_to_bf16(greatest * ((1 + 0x1p-8F) / kLimit)));
      const std::uint16_t scale = float_to_bf16(unit / static_cast<float>(spread_growth(count)));
      std::memcpy(panel + 2 * column, &scale, sizeof scale);

      for (int i = 0; i < count; i += kLanes) {
        fma(F::load(rotated + i), quantising_factor<F>(unit, 1), F::splat(InputBlock::kBias))
            .store(rotated + i);
      }
      for (int block = 0; block * kInputBlock < count; ++block) {
        pack_block(rotated + block * kInputBlock, panel, block, column);
      }
    }
  }

  static void unpack(const std::byte* panel, int blocks, int column, float* weights) {
    for (int first = 0; first < blocks; first += kSpanBlocks, panel += Layout::kBytes) {
      const int count = std::min(kSpanBlocks, blocks - first) * kInputBlock;
      std::uint16_t scale = 0;
      std::memcpy(&scale, panel + 2 * column, sizeof scale);
      float* const span = weights + first * kInputBlock;
      for (int i = 0; i < count; ++i) {
        const int byte = byte_of(panel, i / kInputBlock, column, i % kInputBlock);
        span[i] = bf16_to_float(scale) * static_cast<float>(byte - InputBlock::kBias);
      }
      spread_outliers<F>(span, count);
      flip_signs<F>(span, count, span);
    }
  }

 private:
  static constexpr std::size_t grid_at(int block, int column) {
    return Layout::kGrids + block * kPanelWidth + column;
  }
  static constexpr std::size_t codes_at(int block, int column, int word) {
    return Layout::kCodes + block * Layout::kBlockBytes + word * BlockLayout::kStepBytes +
           4 * column;
  }

  static void pack_block(const float* values, std::byte* span, int block, int column) {
    ByteGrid grid = {1, 0};
    if constexpr (kBits == 4) {
      grid = search_grid<F>(values);
      span[grid_at(block, column)] = std::byte{grid.as_byte()};
    }
    std::uint32_t steps[BlockLayout::kSteps];
    for (int i = 0; i < kInputBlock; i += kLanes) {
      const F code = (F::load(values + i) - F::splat(static_cast<float>(grid.lowest()))) *
                     F::splat(1 / static_cast<float>(grid.step));
      quantise(clamp(code, 0, (1 << kBits) - 1), F::splat(1)).store_low_bytes(steps + i / 4);
    }
    for (int word = 0; word < kWords; ++word) {
      const std::uint32_t codes =
          kBits == 8 ? steps[word] : steps[2 * word] | steps[2 * word + 1] << 4;
      std::memcpy(span + codes_at(block, column, word), &codes, sizeof codes);
    }
  }

  static int byte_of(const std::byte* span, int block, int column, int term) {
    const int step = term / 4;
    const int codes = static_cast<int>(span[codes_at(block, column, step * kBits / 8) + term % 4]);
    if (kBits == 8) return codes;
    const auto grid = ByteGrid::from_byte(static_cast<std::uint8_t>(span[grid_at(block, column)]));
    return grid.lowest() + grid.step * (codes >> step % 2 * 4 & 15);
  }
};

}  // namespace paceline::cpu
