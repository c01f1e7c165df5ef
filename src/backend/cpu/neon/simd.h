#pragma once

#include <arm_neon.h>

#include "backend/cpu/generic/prelude.h"

// The operations of reference/simd.h, each in four 128-bit registers.

namespace paceline::cpu::neon {

/// `expression` for each register `i`.
#define PACELINE_EACH(expression)                                                    \
  {                                                                                  \
    {                                                                                \
      [&](int i) { return expression; }(0), [&](int i) { return expression; }(1),    \
          [&](int i) { return expression; }(2), [&](int i) { return expression; }(3) \
    }                                                                                \
  }

inline uint8x16_t load_16(const void* from, int index) {
  return vld1q_u8(static_cast<const std::uint8_t*>(from) + 16 * index);
}
inline uint8x8_t load_8(const void* from, int index) {
  return vld1_u8(static_cast<const std::uint8_t*>(from) + 8 * index);
}
inline void store_16(void* to, int index, uint8x16_t bytes) {
  vst1q_u8(static_cast<std::uint8_t*>(to) + 16 * index, bytes);
}
inline int16x8_t load_widened(const void* from, int index) {
  return vmovl_s8(vreinterpret_s8_u8(load_8(from, index)));
}

struct Ints {
  uint32x4_t parts[4];

  static Ints splat(std::int32_t value) {
    const uint32x4_t part = vdupq_n_u32(value);
    return {{part, part, part, part}};
  }
  static Ints load(const void* from) {
    return PACELINE_EACH(vreinterpretq_u32_u8(load_16(from, i)));
  }
  static Ints load_halves(const void* from) {
    return PACELINE_EACH(vmovl_u16(vreinterpret_u16_u8(load_8(from, i))));
  }
  static Ints load_signed_bytes(const void* from) {
    return PACELINE_EACH(
        vreinterpretq_u32_s32(i % 2 == 0 ? vmovl_s16(vget_low_s16(load_widened(from, i / 2)))
                                         : vmovl_high_s16(load_widened(from, i / 2))));
  }
  static Ints load_repeated_bytes(const void* from) {
    return PACELINE_EACH(
        vreinterpretq_u32_u8(vqtbl1q_u8(load_16(from, 0), load_16(kEachByteFourTimes.data(), i))));
  }
  static Ints load_byte_pairs(const void* from) {
    return PACELINE_EACH(vreinterpretq_u32_s16(load_widened(from, i)));
  }

  uint16x8_t low_halves(int pair) const {
    return vmovn_high_u32(vmovn_u32(parts[2 * pair]), parts[2 * pair + 1]);
  }
  void store(void* to) const {
    PACELINE_UNROLL
    for (int i = 0; i < 4; ++i) store_16(to, i, vreinterpretq_u8_u32(parts[i]));
  }
  void store_low_halves(void* to) const {
    store_16(to, 0, vreinterpretq_u8_u16(low_halves(0)));
    store_16(to, 1, vreinterpretq_u8_u16(low_halves(1)));
  }
  void store_low_bytes(void* to) const {
    store_16(to, 0, vmovn_high_u16(vmovn_u16(low_halves(0)), low_halves(1)));
  }
};

inline Ints operator+(Ints a, Ints b) { return PACELINE_EACH(a.parts[i] + b.parts[i]); }
inline Ints operator-(Ints a, Ints b) { return PACELINE_EACH(a.parts[i] - b.parts[i]); }
inline Ints operator&(Ints a, Ints b) { return PACELINE_EACH(a.parts[i] & b.parts[i]); }
inline Ints operator|(Ints a, Ints b) { return PACELINE_EACH(a.parts[i] | b.parts[i]); }
inline Ints operator<<(Ints a, int count) { return PACELINE_EACH(a.parts[i] << count); }
inline Ints operator>>(Ints a, int count) { return PACELINE_EACH(a.parts[i] >> count); }
inline Ints multiply_halves(Ints a, Ints b) {
  return PACELINE_EACH(
      vreinterpretq_u32_u16(vreinterpretq_u16_u32(a.parts[i]) * vreinterpretq_u16_u32(b.parts[i])));
}
inline Ints max(Ints a, Ints b) { return PACELINE_EACH(vmaxq_u32(a.parts[i], b.parts[i])); }
inline std::uint32_t largest(Ints x) {
  return vmaxvq_u32(
      vmaxq_u32(vmaxq_u32(x.parts[0], x.parts[1]), vmaxq_u32(x.parts[2], x.parts[3])));
}
inline std::uint32_t sum(Ints x) {
  return vaddvq_u32(x.parts[0] + x.parts[1] + x.parts[2] + x.parts[3]);
}

inline uint32x4_t pair_products(uint32x4_t a, uint32x4_t b) {
  const int16x8_t x = vreinterpretq_s16_u32(a);
  const int16x8_t y = vreinterpretq_s16_u32(b);
  return vreinterpretq_u32_s32(
      vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
inline Ints dot_pairs(Ints total, Ints a, Ints b) {
  return PACELINE_EACH(total.parts[i] + pair_products(a.parts[i], b.parts[i]));
}

inline Ints look_up(const std::uint8_t* table, Ints indices) {
  return PACELINE_EACH(
      vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(indices.parts[i]))));
}

inline Ints subtract_from_bytes(Ints a, int b) {
  return PACELINE_EACH(vreinterpretq_u32_u8(vreinterpretq_u8_u32(a.parts[i]) - vdupq_n_u8(b)));
}

inline Ints look_up_words(const std::uint32_t* table, Ints indices) {
  std::uint32_t words[kLanes];
  indices.store(words);
  for (std::uint32_t& word : words) word = table[word];
  return Ints::load(words);
}

/// sdot takes both sides as signed, so 8-bit codes lose their bias first.
template <int kBits>
struct Quads {
  Ints codes;

  explicit Quads(Ints bytes)
      : codes(PACELINE_EACH(bytes.parts[i] ^ (kBits == 8 ? 0x80808080U : 0U))) {}
  static Ints start(std::int32_t offset) { return Ints::splat(kBits == 8 ? 0 : offset); }
  static Ints finish(Ints total, std::int32_t /*offset*/) { return total; }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    const uint32x4_t repeated = vdupq_n_u32(word_at(inputs));
    return PACELINE_EACH(add(total.parts[i], codes.parts[i], repeated));
  }

  /// As assembly, so that the compiler may use nothing else beyond ARMv8.0.
  static uint32x4_t add(uint32x4_t total, uint32x4_t bytes, uint32x4_t inputs) {
    asm(".arch armv8.2-a+dotprod+i8mm\nsdot %0.4s, %1.16b, %2.16b"
        : "+w"(total)
        : "w"(bytes), "w"(inputs));
    return total;
  }
};

struct Floats {
  using Int = Ints;
  static constexpr int kRegisterRows = 4;
  static constexpr int kRegisterVectors = 1;

  float32x4_t parts[4];

  static Floats splat(float value) {
    const float32x4_t part = vdupq_n_f32(value);
    return {{part, part, part, part}};
  }
  static Floats load(const void* from) {
    return PACELINE_EACH(vreinterpretq_f32_u8(load_16(from, i)));
  }
  static Floats load_f16(const void* from) {
    return PACELINE_EACH(vcvt_f32_f16(vreinterpret_f16_u8(load_8(from, i))));
  }
  void store(void* to) const {
    PACELINE_UNROLL
    for (int i = 0; i < 4; ++i) store_16(to, i, vreinterpretq_u8_f32(parts[i]));
  }
  void store_f16(void* to) const {
    store_16(to, 0, vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(parts[0]), parts[1])));
    store_16(to, 1, vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(parts[2]), parts[3])));
  }
};

inline Ints as_bits(Floats x) { return PACELINE_EACH(vreinterpretq_u32_f32(x.parts[i])); }
inline Floats as_floats(Ints x) { return PACELINE_EACH(vreinterpretq_f32_u32(x.parts[i])); }
inline Floats to_floats(Ints x) {
  return PACELINE_EACH(vcvtq_f32_s32(vreinterpretq_s32_u32(x.parts[i])));
}

inline Floats operator+(Floats a, Floats b) { return PACELINE_EACH(a.parts[i] + b.parts[i]); }
inline Floats operator-(Floats a, Floats b) { return PACELINE_EACH(a.parts[i] - b.parts[i]); }
inline Floats operator*(Floats a, Floats b) { return PACELINE_EACH(a.parts[i] * b.parts[i]); }
inline Floats operator/(Floats a, Floats b) { return PACELINE_EACH(a.parts[i] / b.parts[i]); }
inline Floats fma(Floats a, Floats b, Floats c) {
  return PACELINE_EACH(vfmaq_f32(c.parts[i], a.parts[i], b.parts[i]));
}
// fmax and fmin treat NaN and the sign of zero otherwise than the reference does.
inline Floats max(Floats a, Floats b) {
  return PACELINE_EACH(vbslq_f32(vcgtq_f32(a.parts[i], b.parts[i]), a.parts[i], b.parts[i]));
}
inline Floats min(Floats a, Floats b) {
  return PACELINE_EACH(vbslq_f32(vcltq_f32(a.parts[i], b.parts[i]), a.parts[i], b.parts[i]));
}
inline float largest(Floats x) {
  return vmaxvq_f32(
      vmaxq_f32(vmaxq_f32(x.parts[0], x.parts[1]), vmaxq_f32(x.parts[2], x.parts[3])));
}
inline float sum(Floats x) {
  const float32x4_t four = (x.parts[0] + x.parts[2]) + (x.parts[1] + x.parts[3]);
  return vaddv_f32(vget_low_f32(four) + vget_high_f32(four));
}

inline Floats keep_first(int count, Floats x, Floats rest) {
  const int32x4_t lanes = {0, 1, 2, 3};
  return PACELINE_EACH(
      vbslq_f32(vcltq_s32(lanes, vdupq_n_s32(count - 4 * i)), x.parts[i], rest.parts[i]));
}

inline Floats swap_lanes(Floats x, int distance) {
  if (distance == 1) return PACELINE_EACH(vrev64q_f32(x.parts[i]));
  if (distance == 2) return PACELINE_EACH(vextq_f32(x.parts[i], x.parts[i], 2));
  return PACELINE_EACH(x.parts[i ^ distance / 4]);
}

#undef PACELINE_EACH

}  // namespace paceline::cpu::neon
