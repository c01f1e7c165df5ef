#include "base/half.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "base/tensor_view.h"

namespace paceline {
namespace {

/// IEEE 754's definition of a finite binary16 value.
float f16_by_definition(int bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// Checks `narrow` on each value below `infinity`, and around the midpoint to the next one up.
void expect_rounds_to_even(float (*widen)(std::uint16_t), std::uint16_t (*narrow)(float),
                           int infinity) {
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float low = widen(bits);
    const float middle = low + (widen(bits + 1) - low) / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(-low), bits | 0x8000);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(narrow(middle), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(narrow(INFINITY), infinity);
  EXPECT_EQ(widen(infinity), INFINITY);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST(Half, WidensEveryFiniteF16) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    if ((bits & 0x7c00) == 0x7c00) continue;
    ASSERT_EQ(f16_to_float(bits), f16_by_definition(bits)) << bits;
  }
}

TEST(Half, NarrowsToNearestEven) {
  expect_rounds_to_even(f16_to_float, float_to_f16, 0x7c00);
  expect_rounds_to_even(bf16_to_float, float_to_bf16, 0x7f80);
  EXPECT_EQ(float_to_f16(65519.0F), 0x7bff);
  EXPECT_EQ(float_to_f16(65520.0F), 0x7c00);
}

TEST(TensorView, ReadsEachTypeFromAnOddAddress) {
  alignas(4) const std::array<unsigned char, 9> bytes = {0, 0, 0, 0, 0x3c, 0, 0, 0, 0xc0};
  const auto second_element = [&](ElementType type) {
    float value = 0;
    read_floats({type, {2}, reinterpret_cast<const std::byte*>(&bytes[1])}, 1, 1, &value);
    return value;
  };
  EXPECT_EQ(second_element(ElementType::f32), -2.0F);
  EXPECT_EQ(second_element(ElementType::f16), 1.0F);
  EXPECT_EQ(second_element(ElementType::bf16), 0x1p-7F);
}

}  // namespace
}  // namespace paceline
