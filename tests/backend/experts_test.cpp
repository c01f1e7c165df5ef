#include <algorithm>
#include <numeric>

#include "backend/every_backend.h"

namespace paceline {
namespace {

constexpr int kRowWidth = 45;
constexpr float kNormEpsilon = 1e-2F;

std::vector<double> rms_normed(std::span<const float> row, const Values& norm) {
  std::vector<double> x(row.begin(), row.end());
  const double mean = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kRowWidth;
  for (int i = 0; i < kRowWidth; ++i) x[i] *= norm[i] / std::sqrt(mean + kNormEpsilon);
  return x;
}

/// Runs `operation` on rows that start as `values`, and returns what they end as.
Values change_rows(Backend& backend, std::span<const float> values,
                   FunctionRef<void(Pass&, Rows&, int)> operation) {
  const int count = static_cast<int>(values.size()) / kRowWidth;
  const auto rows = backend.make_rows(count, kRowWidth);
  backend.write_rows(*rows, values);
  Batch batch(count);
  batch.add_sequence(std::vector<BlockId>(count), 0, std::vector<TokenId>(count));
  const auto pass = backend.make_pass({count, count});
  backend.run(*pass, batch, *backend.make_picks(), [&] { operation(*pass, *rows, count); });
  Values result(values.size());
  backend.read_rows(*rows, result);
  return result;
}

using ScalingRows = BackendTest;
FOR_EVERY_BACKEND(ScalingRows);

TEST_P(ScalingRows, MatchesTheFormulaAndTheReference) {
  const Values input = normal_values(3 * kRowWidth, 1);
  const Values norm = normal_values(kRowWidth, 2);
  for (const bool normed_and_added : {false, true}) {
    const auto scale = [&](Backend& on, std::span<const float> values) {
      const auto weights = normed_and_added ? on.load_vector(norm) : nullptr;
      return change_rows(on, values, [&](Pass& pass, Rows& rows, int count) {
        on.scale(pass, {&rows, weights.get(), kNormEpsilon, 0.75F, &rows, normed_and_added, count});
      });
    };
    const auto row = rows_of(input, kRowWidth, 2);
    std::vector<double> expected = rms_normed(row, norm);
    for (int i = 0; i < kRowWidth; ++i) {
      expected[i] = normed_and_added ? row[i] + 0.75 * expected[i] : 0.75 * row[i];
    }
    const Values alone = scale(*backend, row);
    EXPECT_LT(relative_error(alone, expected), 3e-7);
    EXPECT_TRUE(same_bits(rows_of(scale(*backend, input), kRowWidth, 2), alone));
    EXPECT_TRUE(!on_cpu() || same_bits(scale(*make_reference(), row), alone));
  }
}

struct ExpertLayer {
  static constexpr int kExperts = 7;
  static constexpr int kChosen = 3;
  static constexpr int kSize = 21;

  bool normalised = true;
  bool added = true;
  Values norm = normal_values(kRowWidth, 1);

  /// Part 0 is the gate, 1 is up and 2 is down.
  static Values weights(int expert, int part) {
    return normal_values(kSize * kRowWidth, 10 + 3 * expert + part, 0.3F);
  }

  std::vector<double> expected(std::span<const float> row, std::span<const float> scores) const {
    std::vector<int> ids(kExperts);
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::stable_sort(ids, std::greater(), [&](int id) { return scores[id]; });
    double total = 0;
    for (int i = 0; i < (normalised ? kChosen : kExperts); ++i) total += std::exp(scores[ids[i]]);

    const std::vector<double> x = rms_normed(row, norm);
    std::vector<double> result(kRowWidth);
    if (added) std::ranges::copy(row, result.begin());
    for (const int id : std::span(ids).first(kChosen)) {
      const Values parts[] = {weights(id, 0), weights(id, 1), weights(id, 2)};
      for (int unit = 0; unit < kSize; ++unit) {
        const auto dot = [&](int part) {
          return std::inner_product(x.begin(), x.end(), &parts[part][unit * kRowWidth], 0.0);
        };
        const double y = std::exp(scores[id]) / total * activate(Gate::silu, dot(0)) * dot(1);
        for (int i = 0; i < kRowWidth; ++i) result[i] += y * parts[2][i * kSize + unit];
      }
    }
    return result;
  }

  Values run(Backend& backend, WeightType type, std::span<const float> input,
             std::span<const float> score_values) const {
    Bank gate_up;
    Bank down;
    for (int id = 0; id < kExperts; ++id) {
      const Values parts[] = {weights(id, 0), weights(id, 1), weights(id, 2)};
      const TensorView views[] = {view_of(parts[0], kRowWidth), view_of(parts[1], kRowWidth),
                                  view_of(parts[2], kSize)};
      gate_up.push_back(backend.load_matrix(std::span(views).first(2), Fusion::gated, type));
      down.push_back(backend.load_matrix(std::span(views).last(1), Fusion::stacked, type));
    }
    const int count = static_cast<int>(input.size()) / kRowWidth;
    const auto norm_weights = backend.load_vector(norm);
    const auto scores = backend.make_rows(count, kExperts);
    const auto routes = backend.make_rows(count, 2 * kChosen);
    const auto routed = backend.make_rows(count * kChosen, kRowWidth);
    const auto gated = backend.make_rows(count * kChosen, kSize);
    backend.write_rows(*scores, score_values);
    // An earlier step's NaN must not matter.
    backend.write_rows(*routed, Values(count * kChosen * kRowWidth, std::nanf("")));
    return change_rows(backend, input, [&](Pass& pass, Rows& rows, int /*count*/) {
      backend.route(pass, {scores.get(), kExperts, kChosen, normalised, routes.get(), count});
      backend.mix_experts(
          pass, {&rows, norm_weights.get(), kNormEpsilon, routes.get(), &gate_up, &down, Gate::silu,
                 routed.get(), gated.get(), &rows, added, count});
    });
  }
};

class MixingExperts : public BackendTest {
 protected:
  static constexpr int kRows = 30;
  static constexpr int kExperts = ExpertLayer::kExperts;

  void SetUp() override {
    BackendTest::SetUp();
    if (backend && !backend->has(Feature::experts)) GTEST_SKIP() << "no experts";
  }

  Values input = normal_values(kRows * kRowWidth, 2);
  Values scores = normal_values(kRows * kExperts, 3);
};
FOR_EVERY_BACKEND(MixingExperts);

TEST_P(MixingExperts, MatchesTheFormulaWithTiesToTheLowestId) {
  // Whole numbers tie often, and the first row's all do.
  for (float& score : scores) score = std::round(score);
  std::fill_n(scores.begin(), kExperts, 0.0F);
  for (const bool normalised : {false, true}) {
    const ExpertLayer layer{normalised, /*added=*/normalised};
    const Values result = layer.run(*backend, WeightType::f32, input, scores);
    for (int row = 0; row < kRows; row += 3) {
      EXPECT_LT(relative_error(
                    rows_of(result, kRowWidth, row),
                    layer.expected(rows_of(input, kRowWidth, row), rows_of(scores, kExperts, row))),
                3e-6)
          << "row " << row;
    }
  }
}

TEST_P(MixingExperts, GivesARowTheSameBitsAloneAndBesideNan) {
  const ExpertLayer layer;
  std::fill_n(input.begin(), kRowWidth, std::nanf(""));
  std::fill_n(scores.begin(), kExperts, std::nanf(""));
  const auto reference = make_reference();
  for (const WeightType type : {WeightType::f32, WeightType::bf16, WeightType::q8}) {
    const Values result = layer.run(*backend, type, input, scores);
    EXPECT_TRUE(std::isnan(result[0]));
    for (const int row : {1, kRows - 1}) {
      const Values alone =
          layer.run(on_cpu() && row == 1 ? *reference : *backend, type,
                    rows_of(input, kRowWidth, row), rows_of(scores, kExperts, row));
      EXPECT_TRUE(same_bits(rows_of(result, kRowWidth, row), alone)) << "row " << row;
    }
  }
}

}  // namespace
}  // namespace paceline
