#pragma once

// The kernels in this folder are written once, over a pair of 16-lane vector types that each
// instruction set supplies; reference/simd.h says what their operations mean.
//
// An instruction set's file includes this header first, and the kernels after PACELINE_TARGET. So
// everything that the kernels share with other files is listed here, and is compiled for any
// processor: the linker keeps only one copy of an inline function.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <span>
#include <type_traits>
#include <utility>

#include "backend/cpu/block_panel.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/span_layout.h"
#include "base/codebooks.h"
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

/// The shuffle behind load_repeated_bytes.
inline constexpr auto kEachByteFourTimes = [] {
  std::array<std::uint32_t, kLanes> order{};
  for (int i = 0; i < kLanes; ++i) order[i] = i * 0x01010101;
  return order;
}();

inline std::int32_t word_at(const void* address) {
  std::int32_t word = 0;
  std::memcpy(&word, address, sizeof word);
  return word;
}

/// Into the second-level cache, which leaves the first one's few miss buffers to the loads. The
/// address need not be valid, so the offset is added as an integer. Unless this is inlined at once,
/// g++ takes a call for one without any effect, and drops it.
[[gnu::always_inline]] inline void prefetch(const void* base, std::size_t offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset;
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// Hides how a value was made. Otherwise g++ keeps what it derives from it in registers that the
/// sums need.
template <class T>
[[gnu::always_inline]] inline void make_opaque(T& value) {
  asm volatile("" : "+r"(value));
}

}  // namespace paceline::cpu
