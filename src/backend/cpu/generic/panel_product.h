#pragma once

#include "backend/cpu/generic/panel_formats.h"

namespace paceline::cpu {

/// Covers up to kTileRows rows of a panel's width with `Piece`s that fit in registers. A column's
/// terms are added in the same order in a piece of any shape, which is why rows do not mix.
template <class F, class Piece, int kRows = F::kRegisterRows>
inline void in_register_pieces(const typename Piece::Job& job, int rows, int row = 0) {
  // Few rows leave room for the whole width. Memory would be idle during a second pass.
  constexpr int kVectors = 2 * kRows <= F::kRegisterRows ? kPanelVectors : F::kRegisterVectors;
  for (; row + kRows <= rows; row += kRows) {
    for (int vector = 0; vector < kPanelVectors; vector += kVectors) {
      Piece::template run<kRows, kVectors>(job, row, vector);
    }
  }
  if constexpr (kRows > 1) {
    constexpr int kFewer = kRows > 2 ? kRows - Piece::kRowStep : 1;
    if (row < rows) in_register_pieces<F, Piece, kFewer>(job, rows, row);
  }
}

/// A stretch of a panel, and where to fetch from memory while going through it.
struct PanelPart {
  const std::byte* terms;
  const std::byte* ahead;
};

/// sums[row][column] = the sum over steps of words[row][step] * panel[step][column].
struct PanelProduct {
  const std::uint32_t* words;
  std::size_t words_stride;
  const PanelPart* parts;
  int part_steps;
  int steps;
  std::size_t ahead_step;  ///< Bytes to fetch for each step.
  float* sums;             ///< Receives the bits of integer sums as they are.
  std::size_t sums_stride;
};

template <class Format>
struct PanelPiece {
  static constexpr int kRowStep = 1;
  using Job = PanelProduct;
  using Sum = typename Format::Sum;
  using I = typename Format::Floats::Int;

  template <int kRows, int kVectors>
  static void run(const Job& job, int row, int vector) {
    Sum sums[kRows][kVectors];
    PACELINE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Sum::splat(0);

    const std::uint32_t* words = job.words + row * job.words_stride;
    const PanelPart* part = job.parts;
    for (int left = job.steps; left > 0; left -= job.part_steps, ++part) {
      const std::byte* terms = part->terms + vector * kVectorBytes<Format>;
      const std::uint32_t* const end = words + std::min(left, job.part_steps);
      for (std::size_t fetched = 0; words != end; ++words, terms += kStepBytes<Format>) {
        prefetch(part->ahead, fetched);
        if (kStepBytes < Format >> 64) prefetch(part->ahead, fetched + 64);
        fetched += job.ahead_step;
        PACELINE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const auto loaded = Format::load(terms + v * kVectorBytes<Format>);
          PACELINE_UNROLL
          for (int r = 0; r < kRows; ++r) {
            const I word = I::splat(word_at(words + r * job.words_stride));
            sums[r][v] = Format::multiply_add(sums[r][v], loaded, word);
          }
        }
      }
    }

    float* const output = job.sums + row * job.sums_stride + vector * kLanes;
    const std::size_t stride = job.sums_stride;
    PACELINE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors].store(output + i / kVectors * stride +
                                             i % kVectors * kLanes);
    }
  }
};

template <class Format>
void multiply_panel(const PanelProduct& product, int rows) {
  in_register_pieces<typename Format::Floats, PanelPiece<Format>>(product, rows);
}

}  // namespace paceline::cpu
