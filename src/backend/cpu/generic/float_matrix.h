#pragma once

#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"

namespace paceline::cpu {

/// Weights in f32 or f16 with inputs in f32, or both in bf16.
template <class Format, ElementType kType>
struct FloatMatrix {
  using Floats = typename Format::Floats;
  using Element = typename Format::Element;
  using Input = std::conditional_t<kType == ElementType::bf16, Format, F32Terms<Floats>>;

  static constexpr int kRowStep = 1;
  static constexpr int kInputBlocks = 1;

  static std::size_t panel_bytes(int blocks) {
    return sizeof(Element) * blocks * kInputBlock * kPanelWidth;
  }
  static std::size_t tile_bytes(int blocks) {
    return sizeof(typename Input::Element) * blocks * kInputBlock * kTileRows;
  }

  static void pack(const float* weights, int blocks, std::byte* panel, int column) {
    for (int first = 0; first < blocks * kInputBlock; first += kLanes) {
      Element narrowed[kLanes];
      Format::narrow(Floats::load(weights + first), narrowed);
      for (int i = 0; i < kLanes; i += Format::kPack) {
        const std::size_t index = panel_index(first + i, column, Format::kPack);
        std::memcpy(panel + index * sizeof(Element), narrowed + i, Format::kPack * sizeof(Element));
      }
    }
  }

  static void unpack(const std::byte* panel, int blocks, int column, float* weights) {
    for (int i = 0; i < blocks * kInputBlock; ++i) {
      read_floats(kType, panel + sizeof(Element) * panel_index(i, column, Format::kPack), 1,
                  weights + i);
    }
  }

  static void put_input(const float* values, const PrepareJob& job, int row, int block) {
    const int blocks = divide_up(job.width, kInputBlock);
    auto* const to =
        reinterpret_cast<typename Input::Element*>(job.tile) + (row * blocks + block) * kInputBlock;
    Input::narrow(Floats::load(values), to);
    Input::narrow(Floats::load(values + kLanes), to + kLanes);
  }

  static void multiply(const TileProduct& job, int rows) {
    const int steps = job.blocks * kInputBlock / Format::kPack;
    const Prefetcher ahead = job.lookahead->take(rows * kPanelVectors, steps);
    const PanelPart whole = {job.panel, job.panel + ahead.offset};
    multiply_panel<Format>({.words = reinterpret_cast<const std::uint32_t*>(job.tile),
                            .words_stride = static_cast<std::size_t>(steps),
                            .parts = &whole,
                            .part_steps = steps,
                            .steps = steps,
                            .ahead_step = ahead.stride,
                            .sums = job.sums[0],
                            .sums_stride = kPanelWidth},
                           rows);
  }
};

}  // namespace paceline::cpu
