#pragma once

#include <algorithm>
#include <cstddef>

namespace paceline {

/// Makes sure that `count` more elements can be added without an allocation, which could fail
/// halfway through a change. Unlike `reserve`, it keeps growth geometric.
template <class Vector>
void reserve_more(Vector& vector, std::size_t count) {
  const std::size_t size = vector.size() + count;
  if (size > vector.capacity()) vector.reserve(std::max(size, 2 * vector.capacity()));
}

}  // namespace paceline
