#include <algorithm>
#include <numeric>

#include "backend/every_backend.h"

namespace paceline {
namespace {

/// A convolution and the delta rule, as a layer joins them. No size is a multiple of a vector's.
struct Recurrent {
  static constexpr int kKeyHeads = 2;
  static constexpr int kHeads = 6;
  static constexpr int kKeySize = 21;
  static constexpr int kValueSize = 37;
  static constexpr int kTaps = 4;
  static constexpr int kKeys = kKeyHeads * kKeySize;
  static constexpr int kValues = kHeads * kValueSize;
  static constexpr int kChannels = 2 * kKeys + kValues;
  /// A row of input is the channels, the gates, and the rates.
  static constexpr int kWidth = kChannels + kValues + 2 * kHeads;
  static constexpr float kEpsilon = 1e-2F;

  Values taps = normal_values(kTaps * kChannels, 1, 0.5F);
  Values decay = {-0.01F, -0.1F, -0.5F, -1, -4, -16};
  Values bias = normal_values(kHeads, 2);
  Values norm = normal_values(kValueSize, 3);

  /// In doubles, for a whole sequence.
  std::vector<double> expected(const Values& input) const {
    std::vector<double> states(kHeads * kKeySize * kValueSize);
    std::vector<double> output;
    for (int row = 0; row < std::ssize(input) / kWidth; ++row) {
      std::vector<double> x(kChannels);
      for (int i = 0; i < kChannels; ++i) {
        for (int tap = std::max(kTaps - 1 - row, 0); tap < kTaps; ++tap) {
          x[i] += taps[tap * kChannels + i] * input[(row + 1 - kTaps + tap) * kWidth + i];
        }
        x[i] = activate(Gate::silu, x[i]);
      }
      for (double* head = x.data(); head < &x[2 * kKeys]; head += kKeySize) {
        const double length = std::sqrt(std::inner_product(head, head + kKeySize, head, 1e-6));
        std::for_each(head, head + kKeySize, [&](double& value) { value /= length; });
      }
      for (int head = 0; head < kHeads; ++head) {
        advance(x, &input[row * kWidth + kChannels], head, &states[head * kKeySize * kValueSize],
                output);
      }
    }
    return output;
  }

  void advance(const std::vector<double>& x, const float* gates, int head, double* state,
               std::vector<double>& output) const {
    const double* query = &x[head / (kHeads / kKeyHeads) * kKeySize];
    const double* key = query + kKeys;
    const float* rates = gates + kValues;
    const double kept =
        std::exp(decay[head] * std::log1p(std::exp(rates[kHeads + head] + bias[head])));
    std::vector<double> read(kValueSize);
    for (int j = 0; j < kValueSize; ++j, state += kKeySize) {
      std::for_each(state, state + kKeySize, [&](double& value) { value *= kept; });
      const double missed = x[2 * kKeys + head * kValueSize + j] -
                            std::inner_product(key, key + kKeySize, state, 0.0);
      for (int i = 0; i < kKeySize; ++i) state[i] += key[i] * missed / (1 + std::exp(-rates[head]));
      read[j] = std::inner_product(query, query + kKeySize, state, 0.0) / std::sqrt(kKeySize);
    }
    const double mean =
        std::inner_product(read.begin(), read.end(), read.begin(), 0.0) / kValueSize;
    for (int j = 0; j < kValueSize; ++j) {
      output.push_back(read[j] / std::sqrt(mean + kEpsilon) * norm[j] *
                       activate(Gate::silu, gates[head * kValueSize + j]));
    }
  }
};

/// Its two states start out holding NaN.
class RecurrentLayer : public Recurrent {
 public:
  explicit RecurrentLayer(Backend& backend)
      : backend_(backend),
        states_(backend.make_state_store(
            {{{kTaps - 1, kChannels}, {kHeads * kKeySize, kValueSize}}, 2})) {
    Batch both = batch();
    for (const BlockId state : {0, 1}) add(both, state, 0, kTaps);
    run(both, Values(2 * kTaps * kWidth, std::nanf("")));
  }

  static Batch batch() { return Batch(CacheLayout(9, {{}, {CacheGroup::Kind::state}})); }

  static int add(Batch& batch, BlockId state, int computed, int rows) {
    return batch.add_sequence(GroupBlocks{std::vector<BlockId>(9), {state}}, computed,
                              std::vector<TokenId>(rows));
  }

  Values run(const Batch& batch, std::span<const float> values) {
    const int count = batch.row_count();
    const auto input = backend_.make_rows(count, kWidth);
    const auto rates = backend_.make_rows(count, 2 * kHeads);
    const auto heads = backend_.make_rows(count, kChannels);
    const auto output = backend_.make_rows(count, kValues);
    std::vector<int> rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    backend_.write_rows(*input, values);
    const auto pass = backend_.make_pass({count, count});
    backend_.run(*pass, batch, *backend_.make_picks(), [&] {
      backend_.copy_columns(*pass,
                            {input.get(), rows, kChannels + kValues, rates.get(), 0, 2 * kHeads});
      backend_.convolve(*pass, {input.get(),
                                backend_.load_vector(taps).get(),
                                kTaps,
                                {states_.get(), 0, 1},
                                heads.get()});
      backend_.run_delta_rule(*pass, {kKeyHeads,
                                      kHeads,
                                      kKeySize,
                                      kValueSize,
                                      false,
                                      heads.get(),
                                      rates.get(),
                                      backend_.load_vector(decay).get(),
                                      backend_.load_vector(bias).get(),
                                      {states_.get(), 1, 1},
                                      output.get(),
                                      input.get(),
                                      kChannels,
                                      backend_.load_vector(norm).get(),
                                      kEpsilon});
    });
    Values result(count * kValues);
    backend_.read_rows(*output, result);
    return result;
  }

  Values run_whole(const Values& input) {
    Batch whole = batch();
    add(whole, 0, 0, static_cast<int>(input.size()) / kWidth);
    return run(whole, input);
  }

 private:
  Backend& backend_;
  std::unique_ptr<StateStore> states_;
};

class Recurring : public BackendTest {
 protected:
  static constexpr int kRows = 90;

  void SetUp() override {
    BackendTest::SetUp();
    if (backend && !backend->has(Feature::recurrence)) GTEST_SKIP() << "no recurrence";
  }

  Values input = normal_values(kRows * Recurrent::kWidth, 4);
};
FOR_EVERY_BACKEND(Recurring);

TEST_P(Recurring, MatchesTheFormulaAndTheReference) {
  const Values result = RecurrentLayer(*backend).run_whole(input);
  EXPECT_LT(relative_error(result, Recurrent().expected(input)), 1e-5);
  EXPECT_TRUE(same_bits(result, RecurrentLayer(*make_reference()).run_whole(input)));
}

TEST_P(Recurring, GivesTheSameBitsInAnyChunksAndAsGuessesAmongNan) {
  constexpr int kWidth = Recurrent::kWidth;
  RecurrentLayer layer(*backend);
  const Values whole = layer.run_whole(input);
  std::mt19937 random(5);
  for (int first = 0; first + 25 < kRows;) {
    Batch batch = RecurrentLayer::batch();
    RecurrentLayer::add(batch, 0, 0, 2);
    const int known = 1 + static_cast<int>(random() % 5);
    const int root = RecurrentLayer::add(batch, 1, first, known);
    std::vector<int> rows(known);
    std::iota(rows.begin(), rows.end(), 2);
    for (unsigned depth = random() % 20; depth > 0; --depth) {
      for (unsigned decoys = random() % 3; decoys > 0; --decoys) {
        batch.add_draft(0, root + static_cast<int>(random() % (batch.row_count() - root)));
      }
      rows.push_back(batch.add_draft(0, rows.back()));
    }

    Values values(batch.row_count() * kWidth, std::nanf(""));
    for (const int row : rows) {
      std::ranges::copy(rows_of(input, kWidth, batch.rows()[row].position), &values[row * kWidth]);
    }
    const Values result = layer.run(batch, values);
    for (const int row : rows) {
      const int position = batch.rows()[row].position;
      ASSERT_TRUE(same_bits(rows_of(result, Recurrent::kValues, row),
                            rows_of(whole, Recurrent::kValues, position)))
          << "position " << position;
    }
    first += known;
  }
}

}  // namespace
}  // namespace paceline
