#pragma once

#include "backend/cpu/generic/prelude.h"

// The vector operations in plain C++. Every instruction set must give exactly these bits.

namespace paceline::cpu::reference {

template <class Vector, class Lane>
Vector each_lane(Lane lane) {
  Vector result;
  for (int i = 0; i < kLanes; ++i) result.lanes[i] = lane(i);
  return result;
}

template <class Element>
Element element_at(const void* array, int index) {
  Element element;
  std::memcpy(&element, static_cast<const std::byte*>(array) + index * sizeof element,
              sizeof element);
  return element;
}

template <class Element, class Lane>
void store_lanes(void* array, Lane lane) {
  Element elements[kLanes];
  for (int i = 0; i < kLanes; ++i) elements[i] = static_cast<Element>(lane(i));
  std::memcpy(array, elements, sizeof elements);
}

/// Combines the upper half of the lanes with the lower, until one is left.
template <class Vector, class Combine>
auto fold(Vector x, Combine combine) {
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) x.lanes[i] = combine(x.lanes[i], x.lanes[i + half]);
  }
  return x.lanes[0];
}

/// Sixteen 32-bit integers, which wrap around.
struct Ints {
  std::uint32_t lanes[kLanes];

  static Ints splat(std::int32_t value) {
    return each_lane<Ints>([&](int) { return value; });
  }
  static Ints load(const void* from) {
    return each_lane<Ints>([&](int i) { return element_at<std::uint32_t>(from, i); });
  }
  static Ints load_halves(const void* from) {
    return each_lane<Ints>([&](int i) { return element_at<std::uint16_t>(from, i); });
  }
  static Ints load_signed_bytes(const void* from) {
    return each_lane<Ints>([&](int i) { return std::int32_t{element_at<std::int8_t>(from, i)}; });
  }
  /// Each of 16 bytes fills a lane.
  static Ints load_repeated_bytes(const void* from) {
    return each_lane<Ints>([&](int i) { return element_at<std::uint8_t>(from, i) * 0x01010101U; });
  }
  /// Widens 32 signed bytes to a pair of 16-bit integers in each lane.
  static Ints load_byte_pairs(const void* from) {
    const auto widened = [&](int i) -> std::uint32_t {
      return element_at<std::int8_t>(from, i) & 0xffff;
    };
    return each_lane<Ints>([&](int i) { return widened(2 * i) | widened(2 * i + 1) << 16; });
  }
  void store(void* to) const { std::memcpy(to, lanes, sizeof lanes); }
  void store_low_halves(void* to) const {
    store_lanes<std::uint16_t>(to, [&](int i) { return lanes[i]; });
  }
  void store_low_bytes(void* to) const {
    store_lanes<std::uint8_t>(to, [&](int i) { return lanes[i]; });
  }
};

inline Ints operator+(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] + b.lanes[i]; });
}
inline Ints operator-(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] - b.lanes[i]; });
}
inline Ints operator&(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] & b.lanes[i]; });
}
inline Ints operator|(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] | b.lanes[i]; });
}
inline Ints operator<<(Ints a, int count) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] << count; });
}
inline Ints operator>>(Ints a, int count) {
  return each_lane<Ints>([&](int i) { return a.lanes[i] >> count; });
}
/// Unsigned, as is `largest`.
inline Ints max(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) { return std::max(a.lanes[i], b.lanes[i]); });
}
inline std::uint32_t largest(Ints x) {
  return fold(x, [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
}
inline std::uint32_t sum(Ints x) {
  return fold(x, [](std::uint32_t a, std::uint32_t b) { return a + b; });
}
/// Each lane's two 16-bit integers by themselves.
inline Ints multiply_halves(Ints a, Ints b) {
  return each_lane<Ints>([&](int i) {
    return (a.lanes[i] * b.lanes[i] & 0xffff) | (a.lanes[i] >> 16) * (b.lanes[i] >> 16) << 16;
  });
}
/// Adds the products of each lane's two signed 16-bit integers.
inline Ints dot_pairs(Ints total, Ints a, Ints b) {
  const auto product = [&](int i) {
    return element_at<std::int16_t>(a.lanes, i) * element_at<std::int16_t>(b.lanes, i);
  };
  return each_lane<Ints>(
      [&](int i) { return total.lanes[i] + product(2 * i) + product(2 * i + 1); });
}

/// Replaces each byte, which is below 16, by that entry of a table.
inline Ints look_up(const std::uint8_t* table, Ints indices) {
  auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof(Ints)>>(indices);
  for (std::uint8_t& byte : bytes) byte = table[byte];
  return std::bit_cast<Ints>(bytes);
}

inline Ints look_up_words(const std::uint32_t* table, Ints indices) {
  return each_lane<Ints>([&](int i) { return table[indices.lanes[i]]; });
}

/// One step of 16 columns: in each lane, four unsigned codes of `kBits` bits.
///
/// Only what `finish` gives after `start` and up to eight `dot`s is fixed: the sum of the products,
/// plus the offset. For 8 bits the offset is always the one that cancels a bias of 128, there may
/// be 32 `dot`s, and `finish` changes nothing.
template <int kBits>
struct Quads {
  Ints codes;

  explicit Quads(Ints bytes) : codes(bytes) {}
  static Ints start(std::int32_t offset) { return Ints::splat(offset); }
  static Ints finish(Ints total, std::int32_t /*offset*/) { return total; }
  /// No input is -128.
  Ints dot(Ints total, const std::int8_t* inputs) const {
    const auto product = [&](int i) {
      return element_at<std::uint8_t>(codes.lanes, i) * inputs[i % 4];
    };
    for (int i = 0; i < 4 * kLanes; ++i) total.lanes[i / 4] += product(i);
    return total;
  }
};

struct Floats {
  using Int = Ints;
  /// The shape of the sums that fit in registers. It never changes a result.
  static constexpr int kRegisterRows = 1;
  static constexpr int kRegisterVectors = 1;

  float lanes[kLanes];

  static Floats splat(float value) {
    return each_lane<Floats>([&](int) { return value; });
  }
  static Floats load(const void* from) {
    return each_lane<Floats>([&](int i) { return element_at<float>(from, i); });
  }
  static Floats load_f16(const void* from) {
    return each_lane<Floats>(
        [&](int i) { return f16_to_float(element_at<std::uint16_t>(from, i)); });
  }
  void store(void* to) const { std::memcpy(to, lanes, sizeof lanes); }
  void store_f16(void* to) const {
    store_lanes<std::uint16_t>(to, [&](int i) { return float_to_f16(lanes[i]); });
  }
};

inline Ints as_bits(Floats x) { return std::bit_cast<Ints>(x); }
inline Floats as_floats(Ints x) { return std::bit_cast<Floats>(x); }
/// From signed integers.
inline Floats to_floats(Ints x) {
  return each_lane<Floats>([&](int i) { return static_cast<float>(word_at(&x.lanes[i])); });
}

inline Floats operator+(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return a.lanes[i] + b.lanes[i]; });
}
inline Floats operator-(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return a.lanes[i] - b.lanes[i]; });
}
inline Floats operator*(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return a.lanes[i] * b.lanes[i]; });
}
inline Floats operator/(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return a.lanes[i] / b.lanes[i]; });
}
/// a * b + c, rounded once.
inline Floats fma(Floats a, Floats b, Floats c) {
  return each_lane<Floats>([&](int i) { return std::fma(a.lanes[i], b.lanes[i], c.lanes[i]); });
}
/// This and `min` give `b` where either is NaN.
inline Floats max(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return std::max(b.lanes[i], a.lanes[i]); });
}
inline Floats min(Floats a, Floats b) {
  return each_lane<Floats>([&](int i) { return std::min(b.lanes[i], a.lanes[i]); });
}
inline float largest(Floats x) {
  return fold(x, [](float a, float b) { return std::max(b, a); });
}
inline float sum(Floats x) {
  return fold(x, [](float a, float b) { return a + b; });
}
/// The first `count` lanes, from 0 to 16, of `x`, and then those of `rest`.
inline Floats keep_first(int count, Floats x, Floats rest) {
  return each_lane<Floats>([&](int i) { return i < count ? x.lanes[i] : rest.lanes[i]; });
}
/// `distance` is 1, 2, 4 or 8.
inline Floats swap_lanes(Floats x, int distance) {
  return each_lane<Floats>([&](int i) { return x.lanes[i ^ distance]; });
}

}  // namespace paceline::cpu::reference
