#pragma once

#include "backend/cpu/amx/tiles.h"
#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/generic/heads.h"

namespace paceline::cpu::amx {

/// What Segment does to a q8 cache, for several tiles of queries that all see the whole segment.
///
/// Queries and weights have 16 bits, and the tiles multiply bytes. So each goes through as a high
/// and a low byte, and the two sums make up the same integer.
class WholeSegment {
 public:
  static void mix(const SegmentJob& job, int tiles, Mixture* mixtures) {
    const Tiles shapes(kTileRowBytes);
    WholeSegment segment(job, tiles);
    segment.split_queries();
    segment.score();
    for (int tile = 0; tile < tiles; ++tile) {
      F::splat(0).store(mixtures[tile].maxima);
      F::splat(0).store(mixtures[tile].sums);
    }
    for (int query = 0; query < segment.count_; ++query) segment.softmax(query, mixtures);
    segment.mix_values(mixtures);
  }

 private:
  using F = avx512::Floats;
  using I = avx512::Ints;
  static constexpr int kQueries = kTaskTiles * kTileRows;
  static constexpr int kBlocks = kSegmentTokens / kBlockTokens;
  static constexpr int kQuadBytes = 4 * kPanelWidth;
  static constexpr int kMaxTerms = std::max(kMaxHeadSize, kSegmentTokens);
  static_assert(kMaxTerms % kTileRowBytes == 0 && kQueries % kTileHeight == 0);

  // NOLINTNEXTLINE(*-member-init): the arrays are large, and are written before they are read.
  WholeSegment(const SegmentJob& job, int tiles)
      : job_(job),
        cache_(job.cache),
        blocks_(job.blocks + job.start / kBlockTokens),
        count_((tiles - 1) * kTileRows + job.queries[tiles - 1].count) {}

  /// Takes 32 numbers of 16 bits.
  [[gnu::always_inline]] void split(__m512i numbers, int query, int term) {
    _mm256_storeu_epi8(&high_[term / kTileRowBytes][query][term % kTileRowBytes],
                       _mm512_cvtepi16_epi8(_mm512_srli_epi16(numbers, 8)));
    _mm256_storeu_epi8(&low_[term / kTileRowBytes][query][term % kTileRowBytes],
                       _mm512_cvtepi16_epi8(numbers));
  }

  void split_queries() {
    const int width = cache_.width;
    for (int query = 0; query < count_; ++query) {
      const std::uint32_t* const words = job_.queries[query / kTileRows].words[query % kTileRows];
      for (int term = 0; term < round_up(width, kTileRowBytes); term += 2 * kLanes)
        split(term < width ? _mm512_loadu_si512(words + term / 2) : _mm512_setzero_si512(), query,
              term);
    }
  }

  /// The cache has pairs of terms together, and the tiles want four.
  static void to_quads(const std::byte* pairs, const std::byte* ahead, int terms,
                       std::byte* quads) {
    const __m512i order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    for (int offset = 0; offset < terms * kPanelWidth; offset += kQuadBytes) {
      prefetch(ahead, offset);
      prefetch(ahead, offset + sizeof(I));
      const __m512i first = _mm512_permutexvar_epi64(order, _mm512_loadu_si512(pairs + offset));
      const __m512i second =
          _mm512_permutexvar_epi64(order, _mm512_loadu_si512(pairs + offset + sizeof(I)));
      _mm512_storeu_si512(quads + offset, _mm512_unpacklo_epi16(first, second));
      _mm512_storeu_si512(quads + offset + sizeof(I), _mm512_unpackhi_epi16(first, second));
    }
  }

  /// Starts the product of 16 queries' bytes with a panel.
  [[gnu::always_inline]] void multiply(int first_query, const std::byte* quads, int terms) const {
    clear_tile<0>();
    clear_tile<1>();
    clear_tile<2>();
    clear_tile<3>();
    for (int step = 0; step * kTileRowBytes < terms; ++step, quads += kTileHeight * kQuadBytes) {
      load_tile<kInputTile>(high_[step][first_query], kTileRowBytes);
      load_tile<kWeightTile>(quads, kQuadBytes);
      multiply_tiles<0, kInputTile, kWeightTile>();
      load_tile<kWeightTile + 1>(quads + kTileRowBytes, kQuadBytes);
      multiply_tiles<1, kInputTile, kWeightTile + 1>();
      load_tile<kInputTile + 1>(low_[step][first_query], kTileRowBytes);
      multiply_unsigned_tiles<2, kInputTile + 1, kWeightTile>();
      multiply_unsigned_tiles<3, kInputTile + 1, kWeightTile + 1>();
    }
  }

  [[gnu::always_inline]] void keep_sums() {
    store_tile<0>(sums_[0], kTileRowBytes);
    store_tile<1>(sums_[1], kTileRowBytes);
    store_tile<2>(sums_[2], kTileRowBytes);
    store_tile<3>(sums_[3], kTileRowBytes);
  }

  F sum_of(int row, int vector) const {
    return to_floats((I::load(sums_[vector][row]) << 8) + I::load(sums_[2 + vector][row]));
  }

  /// Multiplies every query by `panels` panels. `fill(panel, quads)` writes one, and `take(panel,
  /// first query, count)` reads `sums_`, while the tiles go on with the next.
  template <class Fill, class Take>
  [[gnu::always_inline]] void for_each_product(int panels, int terms, Fill fill, Take take) {
    int kept_panel = -1;
    int kept_query = 0;
    const auto take_kept = [&] {
      if (kept_panel >= 0) take(kept_panel, kept_query, std::min(kTileHeight, count_ - kept_query));
    };
    fill(0, quads_[0]);
    for (int panel = 0; panel < panels; ++panel) {
      for (int first = 0; first < count_; first += kTileHeight) {
        multiply(first, quads_[panel % 2], terms);
        take_kept();
        if (first == 0 && panel + 1 < panels) fill(panel + 1, quads_[(panel + 1) % 2]);
        keep_sums();
        kept_panel = panel;
        kept_query = first;
      }
    }
    take_kept();
  }

  void score() {
    const auto fill = [&](int block, std::byte* quads) {
      for (std::size_t i = 0; i < sizeof(KvScales); i += sizeof(I))
        prefetch(job_.ahead[block], 2 * cache_.keys_bytes + i);
      to_quads(cache_.keys(blocks_[block]), job_.ahead[block], cache_.width, quads);
    };
    const auto take = [&](int block, int first, int count) {
      const KvScales& scales = cache_.scales(blocks_[block]);
      std::memcpy(value_scales_ + block * kBlockTokens, scales.values, sizeof scales.values);
      const F keys[] = {F::load(scales.keys), F::load(scales.keys + kLanes)};
      for (int row = 0; row < count; ++row) {
        PACELINE_UNROLL
        for (int v = 0; v < kPanelVectors; ++v)
          (sum_of(row, v) * keys[v])
              .store(scores_[first + row] + block * kBlockTokens + v * kLanes);
      }
    };
    for_each_product(kBlocks, cache_.width, fill, take);
  }

  /// A whole segment's scores fit the registers.
  void softmax(int query, Mixture* mixtures) {
    constexpr int kVectors = kSegmentTokens / kLanes;
    const F scale = F::splat(job_.queries[query / kTileRows].scales[query % kTileRows]);
    F x[kVectors];
    F greatest = F::splat(-kInfinity);
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      x[v] = F::load(scores_[query] + v * kLanes) * scale;
      greatest = max(greatest, x[v]);
    }
    Mixture& mixture = mixtures[query / kTileRows];
    const F shift = F::splat(mixture.maxima[query % kTileRows] = largest(greatest));
    F total = F::splat(0);
    I heaviest = I::splat(0);
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const F weights = unclamped_power_of_two<true>(max(F::splat(-127), x[v] - shift));
      total = total + weights;
      x[v] = weights * F::load(value_scales_ + v * kLanes);
      heaviest = max(heaviest, as_bits(x[v]));
    }
    mixture.sums[query % kTileRows] = sum(total);
    heaviest_[query] = std::bit_cast<float>(largest(heaviest));
    const auto factor = quantising_factor<F>(heaviest_[query], kWordLimit);
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; v += 4) {
      split_four({quantise(x[v], factor), quantise(x[v + 1], factor), quantise(x[v + 2], factor),
                  quantise(x[v + 3], factor)},
                 high_[v / 4][query], low_[v / 4][query]);
    }
  }

  /// Of the low halves of four vectors' lanes. Every processor with AMX can shuffle bytes at will.
  [[gnu::always_inline]] static void split_four(const std::array<I, 4>& numbers, std::byte* high,
                                                std::byte* low) {
    static constexpr auto kOrder = [] {
      std::array<std::uint8_t, sizeof(I)> order{};
      for (int i = 0; i < std::ssize(order); ++i) order[i] = i % 32 * 4 + i / 32;
      return order;
    }();
    const __m512i order = _mm512_loadu_si512(kOrder.data());
    __m512i halves[] = {numbers[0].lanes, numbers[2].lanes};
    asm("vpermt2b %2, %1, %0" : "+v"(halves[0]) : "v"(order), "v"(numbers[1].lanes));
    asm("vpermt2b %2, %1, %0" : "+v"(halves[1]) : "v"(order), "v"(numbers[3].lanes));
    _mm512_storeu_si512(low, _mm512_shuffle_i64x2(halves[0], halves[1], 0b01'00'01'00));
    _mm512_storeu_si512(high, _mm512_shuffle_i64x2(halves[0], halves[1], 0b11'10'11'10));
  }

  void mix_values(Mixture* mixtures) {
    constexpr int kPartBytes = kBlockTokens * kPanelWidth;
    const auto fill = [&](int panel, std::byte* quads) {
      for (int block = 0; block < kBlocks; ++block) {
        to_quads(cache_.values(blocks_[block]) + panel * kPartBytes,
                 job_.ahead[block] + cache_.keys_bytes + panel * kPartBytes, kBlockTokens,
                 quads + block * kPartBytes);
      }
    };
    const auto take = [&](int panel, int first, int count) {
      for (int query = first; query < first + count; ++query) {
        const F scale = F::splat(heaviest_[query] * (1 / kWordLimit));
        float* const values = mixtures[query / kTileRows].values[query % kTileRows];
        PACELINE_UNROLL
        for (int v = 0; v < kPanelVectors; ++v)
          (sum_of(query - first, v) * scale).store(values + panel * kPanelWidth + v * kLanes);
      }
    };
    for_each_product(cache_.width / kPanelWidth, kSegmentTokens, fill, take);
  }

  // First the queries, and then their weights.
  alignas(64) std::byte high_[kMaxTerms / kTileRowBytes][kQueries][kTileRowBytes];
  alignas(64) std::byte low_[kMaxTerms / kTileRowBytes][kQueries][kTileRowBytes];
  alignas(64) std::byte quads_[2][kMaxTerms * kPanelWidth];
  alignas(64) std::int32_t sums_[4][kTileHeight][kLanes];
  /// The extra line keeps the queries out of each other's cache sets.
  alignas(64) float scores_[kQueries][kSegmentTokens + kLanes];
  alignas(64) float value_scales_[kSegmentTokens];
  float heaviest_[kQueries];
  const SegmentJob& job_;
  const HeadCache& cache_;
  const BlockId* blocks_;
  int count_;
};

}  // namespace paceline::cpu::amx
