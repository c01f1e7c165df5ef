#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "paceline/types.h"

namespace paceline {

// In the order of the enumerators.
inline constexpr auto kWeightTypeNames =
    std::to_array<std::string_view>({"f32", "bf16", "q8", "q4", "stored"});
inline constexpr auto kKvTypeNames = std::to_array<std::string_view>({"f32", "f16", "bf16", "q8"});

constexpr std::string_view name_of(WeightType type) {
  return kWeightTypeNames.at(static_cast<std::size_t>(type));
}

constexpr std::string_view name_of(KvType type) {
  return kKvTypeNames.at(static_cast<std::size_t>(type));
}

}  // namespace paceline
