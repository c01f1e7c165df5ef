#pragma once

#include "backend/cpu/generic/byte_inputs.h"
#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"

namespace paceline::cpu {

template <CodeTable kTable>
inline constexpr auto kBiasedTable = [] {
  std::array<std::uint8_t, 16> table{};
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = values_of(kTable)[i] + InputBlock::kBias;
  return table;
}();

/// GGUF's formats times inputs quantised to bytes. Codes are unpacked without loss, so a block's
/// sum is an exact integer, and blocks are added as floats from first to last.
template <class F, template <int> class AnyQuads, ElementType kType>
struct BlockMatrix : ByteInputs<F> {
  using I = typename F::Int;
  using Job = TileProduct;
  static constexpr ElementFormat kFormat = format_of(kType);
  static constexpr BlockLayout kLayout = BlockLayout(kFormat);
  using Quads = AnyQuads<kFormat.has_table() ? 8 : kFormat.bits>;

  /// There are many formats, and half the kernels will do.
  static constexpr int kRowStep = 2;
  /// The runs of steps that have a scale of their own.
  static constexpr int kRuns = std::max(1, kFormat.multipliers);
  static constexpr int kRunSteps = BlockLayout::kSteps / kRuns;
  static constexpr int kLines = divide_up(kLayout.size, 64);

  static std::size_t panel_bytes(int blocks) { return kLayout.panel_bytes(blocks); }

  static constexpr auto pack = nullptr;
  static void unpack(const std::byte* panel, int blocks, int column, float* weights) {
    unpack_column(kType, panel, blocks, column, weights);
  }

  static void multiply(const TileProduct& job, int rows) {
    in_register_pieces<F, BlockMatrix>(job, rows);
  }

  /// One block of the panel, from a piece's first column on, and its inputs.
  struct Cursor {
    const std::byte* codes;
    const std::byte* scales;
    const std::byte* group;
    const InputBlock* inputs;
  };

  [[gnu::always_inline]] static Quads load_quads(const std::byte* codes, int step) {
    constexpr int kExtraBits = kFormat.bits - 4;
    const I low = load_codes<I, kFormat.bits>(codes, step);
    if constexpr (kFormat.has_table())
      return Quads(look_up(kBiasedTable<kFormat.table>.data(), low));
    if constexpr (kExtraBits % 4 == 0) return Quads(low);
    const I high =
        I::load(codes + kLayout.high_bits + step * kExtraBits / 8 * BlockLayout::kStepBytes);
    const int bit = step * kExtraBits % 8;
    const I mask = I::splat(kExtraBits == 1 ? 0x10101010 : 0x30303030);
    return Quads(low | ((bit < 4 ? high << (4 - bit) : high >> (bit - 4)) & mask));
  }

  /// A block's scales or minima: `offset` says which in the block, and `shared` in the group.
  static F load_scales(const Cursor& at, int vector, int offset, int shared) {
    if constexpr (kFormat.has_exponent()) {
      const I exponents = I::load_signed_bytes(at.scales + offset + vector * kLanes);
      return as_floats((exponents & I::splat(0xff)) << 23) * F::splat(0.5F);
    }
    if constexpr (kFormat.multipliers == 0)
      return F::load_f16(at.scales + offset + 2 * vector * kLanes);
    return F::load_f16(at.group + 2 * (shared * kPanelWidth + vector * kLanes)) *
           to_floats(I::load_signed_bytes(at.scales + offset + vector * kLanes));
  }

  /// What cancels the codes' bias in one run.
  static std::int32_t offset_of(const InputBlock& inputs, int row, int run) {
    constexpr int kBias = kFormat.has_table() ? InputBlock::kBias : kFormat.bias;
    const std::int32_t first = kRuns == 1 ? inputs.offsets[row] : inputs.first_half_offsets[row];
    // In 64 bits, because a borrowed row may hold anything.
    const auto offset =
        static_cast<std::int32_t>(run == 0 ? first : std::int64_t{inputs.offsets[row]} - first);
    return kBias == 0 ? 0 : offset >> std::countr_zero(0U + InputBlock::kBias / std::max(kBias, 1));
  }

  template <int kRows, int kVectors>
  static void run(const TileProduct& job, int row, int vector) {
    // Where one piece is the whole tile, saying so makes every offset a constant.
    if (F::kRegisterRows == kTileRows) row = 0;
    const int column = kVectors * kLanes == kPanelWidth ? 0 : vector * kLanes;
    // The integer sums take up the registers, so these stay in the first-level cache.
    float* const totals = job.sums[row] + column;

    const std::byte* const panel = job.panel;
    const std::byte* block = panel + kLayout.first_block(job.blocks);
    const auto* inputs = reinterpret_cast<const InputBlock*>(job.tile);
    Prefetcher ahead = job.lookahead->take(kRows * kVectors, job.blocks * kLines);

    for (int index = 0, blocks = job.blocks; index < blocks; ++index) {
      const Cursor at = {block + 4 * column, block + kFormat.scale_bytes() / kRuns * column,
                         panel + index / CodedBlock::kGroup * kLayout.group_size + 2 * column,
                         inputs};
      PACELINE_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        I sums[kRows][kVectors];
        PACELINE_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i / kVectors][i % kVectors] =
              Quads::start(offset_of(*inputs, row + i / kVectors, run));
        }
        PACELINE_UNROLL
        for (int step = run * kRunSteps; step < (run + 1) * kRunSteps; ++step) {
          ahead.fetch_for_step<kLines>(step);
          add_step(sums, at, row, step);
        }
        add_run(totals, sums, at, row, run);
      }
      block += kLayout.size;
      ++inputs;
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_step(I (&sums)[kRows][kVectors], const Cursor& at, int row,
                                              int step) {
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Quads quads = load_quads(at.codes + 4 * v * kLanes, step);
      PACELINE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] = quads.dot(
            sums[r][v], at.inputs->values[0] + row * kInputBlock + (r * kInputBlock + 4 * step));
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_run(float* totals, const I (&sums)[kRows][kVectors],
                                             const Cursor& at, int row, int run) {
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const F scales = load_scales(at, v, kLayout.scales + run * kPanelWidth, 0);
      const F minima = kFormat.minimum ? load_scales(at, v, kLayout.minima, 1) : scales;
      PACELINE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        float* const total = totals + r * kPanelWidth + v * kLanes;
        const I exact = Quads::finish(sums[r][v], offset_of(*at.inputs, row + r, run));
        F x = fma(to_floats(exact), scales * F::splat(at.inputs->scales[row + r]), F::load(total));
        if constexpr (kFormat.minimum) x = fma(minima, F::splat(at.inputs->totals[row + r]), x);
        x.store(total);
      }
    }
  }
};

}  // namespace paceline::cpu
