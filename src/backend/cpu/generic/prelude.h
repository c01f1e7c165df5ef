#pragma once

// The kernels in this folder are written once, over a pair of 16-lane vector types that each
// instruction set supplies; reference/simd.h says what their operations mean.
//
// An instruction set's file includes this header first, and the kernels after PACELINE_TARGET. So
// everything that the kernels share with other files is listed here, and is compiled for any
// processor: the linker keeps only one copy of an inline function.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

#include "backend/cpu/block_panel.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/half.h"
#include "base/numbers.h"

#define PACELINE_PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define PACELINE_TARGET(features) \
  PACELINE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PACELINE_END_TARGET PACELINE_PRAGMA(clang attribute pop)
#else
#define PACELINE_TARGET(features) \
  PACELINE_PRAGMA(GCC push_options) PACELINE_PRAGMA(GCC target(features))
#define PACELINE_END_TARGET PACELINE_PRAGMA(GCC pop_options)
#endif

/// Loops over a tile must be unrolled for its sums to stay in registers. With a sanitizer's checks
/// in every copy, that would take minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PACELINE_UNROLL
#else
#define PACELINE_UNROLL PACELINE_PRAGMA(GCC unroll 16)
#endif

namespace paceline::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline std::int32_t word_at(const void* address) {
  std::int32_t word = 0;
  std::memcpy(&word, address, sizeof word);
  return word;
}

/// The address need not be valid, so the offset is added as an integer.
inline void prefetch(const std::byte* base, std::size_t offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset;
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);  // NOLINT(*-int-to-ptr)
}

/// Hides how a value was made. Otherwise g++ gives each of its uses in a loop a register of its
/// own.
inline void make_opaque(std::size_t& value) { asm("" : "+r"(value)); }

}  // namespace paceline::cpu
