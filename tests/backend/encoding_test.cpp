#include <array>

#include "backend/every_backend.h"

namespace paceline {
namespace {

/// Heads that end inside a vector and inside a panel, for two queries to each key.
struct TwoWayCase {
  static constexpr int kSize = 36;
  static constexpr int kQueryHeads = 4;
  static constexpr int kKvHeads = 2;
  static constexpr int kInputs = (kQueryHeads + 2 * kKvHeads) * kSize;
  static constexpr int kOutputs = kQueryHeads * kSize;
  static constexpr float kScale = 0.3F;

  int reach;

  Values run(Backend& backend, const Values& input, const std::vector<int>& lengths) const {
    Batch batch(1);
    for (const int length : lengths) {
      batch.add_sequence(std::vector<BlockId>(length), 0, std::vector<TokenId>(length));
    }
    const auto heads = backend.make_rows(batch.row_count(), kInputs);
    const auto mixed = backend.make_rows(batch.row_count(), kOutputs);
    const auto pass = backend.make_pass({batch.row_count(), batch.row_count()});
    backend.write_rows(*heads, input);
    backend.run(*pass, batch, *backend.make_picks(), [&] {
      backend.attend_both_ways(*pass, {.heads = heads.get(),
                                       .query_heads = kQueryHeads,
                                       .kv_heads = kKvHeads,
                                       .head_size = kSize,
                                       .scale = kScale,
                                       .reach = reach,
                                       .output = mixed.get()});
    });
    Values output(batch.row_count() * kOutputs);
    backend.read_rows(*mixed, output);
    return output;
  }

  std::vector<double> expected(const Values& input, int length) const {
    std::vector<double> output;
    for (int query = 0; query < length * kQueryHeads; ++query) {
      const int row = query / kQueryHeads;
      const int head = query % kQueryHeads;
      std::array<double, kSize> mixed{};
      double total = 0;
      for (int other = 0; other < length; ++other) {
        if (reach > 0 && std::abs(other - row) > reach) continue;
        const float* const key = &input[other * kInputs + (kQueryHeads + head / 2) * kSize];
        double score = 0;
        for (int i = 0; i < kSize; ++i) score += input[row * kInputs + head * kSize + i] * key[i];
        const double weight = std::exp(score * kScale);
        for (int i = 0; i < kSize; ++i) mixed[i] += weight * key[kKvHeads * kSize + i];
        total += weight;
      }
      for (const double value : mixed) output.push_back(value / total);
    }
    return output;
  }
};

class Encoding : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (backend && !backend->has(Feature::encoders)) GTEST_SKIP() << "no encoders";
  }
};
FOR_EVERY_BACKEND(Encoding);

TEST_P(Encoding, AttendsBothWaysByTheFormulaAndBesideNan) {
  // The second is long enough to be shared among tasks.
  for (const auto& [length, reach] : {std::pair(45, 0), std::pair(530, 9)}) {
    const TwoWayCase test{reach};
    const Values input = normal_values(length * TwoWayCase::kInputs, length);
    const Values alone = test.run(*backend, input, {length});
    EXPECT_LT(relative_error(alone, test.expected(input, length)), 1e-5);
    EXPECT_TRUE(same_bits(alone, test.run(*make_reference(), input, {length})));

    Values among((3 + length + 70) * TwoWayCase::kInputs, std::nanf(""));
    std::ranges::copy(input, &among[3 * TwoWayCase::kInputs]);
    const Values output = test.run(*backend, among, {3, length, 70});
    EXPECT_TRUE(same_bits(alone, rows_of(output, TwoWayCase::kOutputs, 3, length)));
  }
}

TEST_P(Encoding, HasTheGeluOfErf) {
  Values input;
  for (int step = -1000; step <= 1000; ++step) input.push_back(static_cast<float>(step) / 125);
  const int rows = static_cast<int>(input.size());
  const Values one = {1};
  const auto weights =
      backend->load_matrix(std::array{view_of(one, 1)}, Fusion::stacked, WeightType::f32);
  const auto from = backend->make_rows(rows, 1);
  const auto to = backend->make_rows(rows, 1);
  const auto pass = backend->make_pass({rows, rows});
  backend->write_rows(*from, input);
  backend->run(*pass, Batch(1), *backend->make_picks(), [&] {
    backend->project(*pass, {.input = from.get(),
                             .weights = weights.get(),
                             .output = to.get(),
                             .rows = rows,
                             .gate = Gate::exact_gelu});
  });
  Values output(rows);
  backend->read_rows(*to, output);
  for (int row = 0; row < rows; ++row) {
    const double x = input[row];
    ASSERT_NEAR(output[row], x / 2 * (1 + std::erf(x / std::numbers::sqrt2)), 1e-6) << x;
  }
}

}  // namespace
}  // namespace paceline
