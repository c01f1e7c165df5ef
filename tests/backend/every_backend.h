#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numbers>
#include <random>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/isa.h"

namespace paceline {

/// Each instruction set that this processor has, and the GPU in a build that can use one.
inline std::vector<BackendOptions> every_backend() {
  std::vector<BackendOptions> all;
  for (const std::string_view isa : cpu::present_isas()) {
    all.push_back({.threads = 2, .isa = std::string(isa)});
  }
#ifdef PACELINE_CUDA
  all.push_back({.device = "cuda"});
#endif
  return all;
}

inline void PrintTo(const BackendOptions& options, std::ostream* out) {
  *out << (options.isa.empty() ? options.device : options.isa);
}

class BackendTest : public testing::TestWithParam<BackendOptions> {
 protected:
  void SetUp() override {
    try {
      backend = make_backend(GetParam());
    } catch (const Error& error) {
      if (on_cpu()) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static bool on_cpu() { return GetParam().device == "cpu"; }

  std::unique_ptr<Backend> backend;
};

#define FOR_EVERY_BACKEND(suite)                                             \
  INSTANTIATE_TEST_SUITE_P(Every, suite, testing::ValuesIn(every_backend()), \
                           testing::PrintToStringParamName())

inline std::unique_ptr<Backend> make_reference() {
  return make_backend({.threads = 1, .isa = "reference"});
}

using Values = std::vector<float>;

inline Values normal_values(std::size_t count, unsigned seed, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  Values values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline TensorView view_of(const Values& values, int inputs) {
  return {ElementType::f32,
          {std::ssize(values) / inputs, inputs},
          reinterpret_cast<const std::byte*>(values.data())};
}

inline std::span<const float> rows_of(std::span<const float> values, std::size_t width,
                                      std::size_t first, std::size_t count = 1) {
  return values.subspan(first * width, count * width);
}

inline double activate(Gate gate, double x) {
  if (gate == Gate::silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

inline testing::AssertionResult same_bits(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << a.size() << " != " << b.size();
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<std::uint32_t>(a[i]) != std::bit_cast<std::uint32_t>(b[i])) {
      return testing::AssertionFailure() << "element " << i << ": " << a[i] << " != " << b[i];
    }
  }
  return testing::AssertionSuccess();
}

/// The length of the difference over the length of `expected`.
inline double relative_error(std::span<const float> actual, std::span<const double> expected) {
  double error = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    length += expected[i] * expected[i];
  }
  return std::sqrt(error / length);
}

}  // namespace paceline
