#pragma once

#include <cstddef>
#include <cstdint>

// A tokenizer's tables use open addressing: a node for each entry would take several times the
// memory.

namespace paceline {

inline std::size_t slots_for(std::size_t entries) { return entries * 2 + 1; }

/// The first slot, from the key's own on, for which `stop` holds.
template <class Stop>
std::size_t probe(std::uint64_t key, std::size_t slots, Stop stop) {
  std::size_t slot = (key * 0x9E3779B97F4A7C15 >> 32) * slots >> 32;
  while (!stop(slot)) slot = slot + 1 == slots ? 0 : slot + 1;
  return slot;
}

}  // namespace paceline
