#pragma once

#include "backend/cpu/generic/prelude.h"

// Loops that do nothing but read, or nothing but multiply: the limits that real work runs against.

namespace paceline::cpu {

template <class F>
std::int32_t read_through(std::span<const std::byte> memory) {
  using I = typename F::Int;
  I total = I::splat(0);
  for (std::size_t offset = 0; offset + sizeof(I) <= memory.size(); offset += sizeof(I)) {
    prefetch(memory.data(), offset + 4096);
    total = total + I::load(memory.data() + offset);
  }
  return static_cast<std::int32_t>(sum(total));
}

template <class F, class Quads>
std::int32_t multiply_in_registers(int rounds) {
  using I = typename F::Int;
  constexpr int kSums = F::kRegisterRows * F::kRegisterVectors;
  // Lanes differ, or the compiler would share one product among a vector's registers.
  const Quads quads(I::load(kEachByteFourTimes.data()));

  I sums[kSums];
  PACELINE_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = I::splat(i);
  // Each sum gets inputs of its own, or the compiler would share one product among them.
  std::int8_t inputs[kSums][8][4];
  for (std::size_t i = 0; i < sizeof inputs; ++i) {
    inputs[i / 32][i / 4 % 8][i % 4] = static_cast<std::int8_t>((i + rounds) % 127);
  }
  for (int round = 0; round < rounds * (kPeakProducts / (kSums * kLanes * 4)); ++round) {
    PACELINE_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = quads.dot(sums[i], inputs[i][round % 8]);
  }
  PACELINE_UNROLL
  for (int i = 1; i < kSums; ++i) sums[0] = sums[0] + sums[i];
  return static_cast<std::int32_t>(sum(sums[0]));
}

}  // namespace paceline::cpu
