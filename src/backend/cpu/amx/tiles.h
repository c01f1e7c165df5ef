#pragma once

#include "backend/cpu/generic/prelude.h"

// AMX's eight tile registers. As assembly, because g++ 12's intrinsics take no template's argument
// for a register, and do not say that they read memory.

namespace paceline::cpu::amx {

inline constexpr int kTileHeight = 16;
inline constexpr int kTileRowBytes = 64;

// Four registers take sums. Then come two for inputs, and two for weights.
inline constexpr int kInputTile = 4;
inline constexpr int kWeightTile = 6;

/// Shapes the registers for products of `terms` bytes, for as long as it lives.
class Tiles {
 public:
  explicit Tiles(int terms) {
    struct alignas(64) {
      std::uint8_t palette = 1;
      std::uint8_t unused[15] = {};
      std::uint16_t row_bytes[16] = {};
      std::uint8_t rows[16] = {};
    } shapes;
    for (int tile = 0; tile < 8; ++tile) {
      shapes.row_bytes[tile] = tile / 2 == kInputTile / 2 ? terms : kTileRowBytes;
      shapes.rows[tile] = tile >= kWeightTile ? terms / 4 : kTileHeight;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  /// Otherwise every switch of threads would save 8 KiB more.
  ~Tiles() { asm volatile("tilerelease"); }
};

template <int kTile>
[[gnu::always_inline]] inline void clear_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <int kTile>
[[gnu::always_inline]] inline void load_tile(const void* from, std::size_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
[[gnu::always_inline]] inline void store_tile(void* to, std::size_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

/// Of signed bytes.
template <int kSums, int kInputs, int kWeights>
[[gnu::always_inline]] inline void multiply_tiles() {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInputs), "i"(kWeights));
}

/// Of unsigned inputs and signed weights.
template <int kSums, int kInputs, int kWeights>
[[gnu::always_inline]] inline void multiply_unsigned_tiles() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInputs), "i"(kWeights));
}

}  // namespace paceline::cpu::amx
