#pragma once

#include <cstdint>
#include <string_view>

namespace paceline::batch {

/// Tells apart texts that were mixed up by mistake. It is no defence against a forger.
using Digest = std::uint32_t;

/// FNV-1a, which unlike std::hash is the same in every build. `before` continues a digest.
constexpr Digest digest_of(std::string_view bytes, Digest before = 2166136261U) {
  for (const unsigned char byte : bytes) before = (before ^ byte) * 16777619U;
  return before;
}

}  // namespace paceline::batch
