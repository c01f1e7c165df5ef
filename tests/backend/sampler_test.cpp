#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "backend/every_backend.h"
#include "base/half.h"

namespace paceline {
namespace {

constexpr float kBanned = std::numeric_limits<float>::infinity();

std::vector<TokenId> ranking_of(const Values& logits) {
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](TokenId a, TokenId b) { return logits[a] > logits[b]; });
  return order;
}

/// The filters as a textbook gives them: sort, then cut.
std::vector<TokenId> survivors_of(const Values& logits, const Filter& filter) {
  std::vector<TokenId> kept = ranking_of(logits);
  const auto cut_below = [&](float floor) {
    std::erase_if(kept, [&](TokenId t) { return logits[t] < floor; });
  };
  const auto mass = [&, best = logits[kept[0]]](TokenId token) {
    return std::exp((double{logits[token]} - best) / filter.temperature);
  };
  if (filter.top_k > 0 && filter.top_k < std::ssize(kept)) {
    cut_below(logits[kept[filter.top_k - 1]]);
    if (filter.exact_top_k) kept.resize(filter.top_k);
  }
  if (filter.top_p < 1) {
    double wanted = 0;
    for (const TokenId token : kept) wanted += mass(token) * filter.top_p;
    std::size_t last = 0;
    while ((wanted -= mass(kept[last])) > 0) ++last;
    cut_below(logits[kept[last]]);
  }
  std::erase_if(kept, [&](TokenId token) { return mass(token) < filter.min_p; });
  return kept;
}

TokenId winner_among(const std::vector<TokenId>& tokens, const Values& logits, const Draw& draw) {
  return std::ranges::max(tokens, {}, [&](TokenId token) {
    const double uniform = (noise_bits(noise_stream(draw.noise), token) + 0.5) * 0x1p-32;
    return double{logits[token]} / draw.filter.temperature - std::log(-std::log(uniform));
  });
}

double logprob_of(const Values& logits, TokenId token) {
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  return logits[token] - std::log(total);
}

/// Rounded to bf16, so that many are tied.
Values tied_logits(int count, unsigned seed, float deviation) {
  Values logits = normal_values(count, seed, deviation);
  for (float& logit : logits) logit = bf16_to_float(float_to_bf16(logit + 20));
  return logits;
}

std::vector<Draw> draws_with_many_keys(const Filter& filter, int count) {
  std::vector<Draw> draws(count, {.filter = filter});
  for (int i = 0; i < count; ++i) draws[i].noise = {7U + i / 6U, i % 2U, i / 2U % 3};
  return draws;
}

class Drawing : public BackendTest {
 protected:
  std::span<const Pick> answer(const Values& logits, std::span<const Draw> draws, int rows = 1) {
    const auto loaded = backend->make_rows(rows, static_cast<int>(logits.size()) / rows);
    backend->write_rows(*loaded, logits);
    picks = backend->make_picks();
    backend->draw(*loaded, draws, *picks);
    return backend->read(*picks);
  }
  const Pick& answer(const Values& logits, const Draw& draw) {
    return answer(logits, {&draw, 1})[0];
  }

  std::set<TokenId> tokens_drawn(const Values& logits, const Filter& filter, int count) {
    std::set<TokenId> tokens;
    for (const Pick& pick : answer(logits, draws_with_many_keys(filter, count)))
      tokens.insert(pick.token);
    return tokens;
  }

  std::unique_ptr<Picks> picks;
};
FOR_EVERY_BACKEND(Drawing);

TEST_P(Drawing, GreedyTakesTheLowestOfTheBest) {
  Values logits = normal_values(1000, 1);
  logits[999] = logits[300] = logits[301] = 9;
  const Pick& pick = answer(logits, {.want_logprobs = true});
  EXPECT_EQ(pick.token, 300);
  EXPECT_NEAR(pick.logprob, logprob_of(logits, 300), 1e-5);
}

TEST_P(Drawing, AgreesWithSortingUnderEveryFilter) {
  const Filter filters[] = {{.temperature = 1},
                            {.temperature = 0.3F},
                            {.temperature = 1, .top_k = 5},
                            {.temperature = 2, .top_k = 40},
                            {.temperature = 2, .top_k = 40, .exact_top_k = true},
                            {.temperature = 1, .top_k = 100000},
                            {.temperature = 0.7F, .top_p = 0.9F},
                            {.temperature = 3, .top_p = 0.5F},
                            {.temperature = 1, .top_p = 1e-6F},
                            {.temperature = 1.5F, .min_p = 0.05F},
                            {.temperature = 1, .min_p = 1},
                            {.temperature = 1.3F, .top_k = 50, .top_p = 0.8F, .min_p = 0.02F}};
  for (const int vocabulary : {7, 301, 3001}) {
    const Values logits = tied_logits(vocabulary, vocabulary, 2);
    for (const Filter& filter : filters) {
      const std::vector<TokenId> survivors = survivors_of(logits, filter);
      const std::vector<Draw> draws = draws_with_many_keys(filter, 60);
      const std::span<const Pick> answers = answer(logits, draws);
      for (std::size_t i = 0; i < draws.size(); ++i) {
        ASSERT_EQ(answers[i].token, winner_among(survivors, logits, draws[i]))
            << "vocabulary " << vocabulary << ", filter " << &filter - filters;
      }
    }
  }
}

TEST_P(Drawing, TopKKeepsEveryTieOrExactlyK) {
  using Tokens = std::set<TokenId>;
  const Values logits = {3, 3, 3, 0};
  for (const int k : {1, 2}) {
    EXPECT_EQ(tokens_drawn(logits, {.temperature = 9, .top_k = k}, 100), (Tokens{0, 1, 2}));
  }
  EXPECT_EQ(tokens_drawn(logits, {9, 1, true}, 100), Tokens{0});
  EXPECT_EQ(tokens_drawn(logits, {9, 2, true}, 100), (Tokens{0, 1}));

  const Values flat(5000, 1.5F);
  const Tokens kept = tokens_drawn(flat, {.temperature = 1, .top_k = 40}, 100);
  EXPECT_GT(kept.size(), 90U);
  EXPECT_GT(*kept.rbegin(), 4500);
  const Tokens exact = tokens_drawn(flat, {1, 40, true}, 400);
  EXPECT_EQ(exact.size(), 40U);
  EXPECT_EQ(*exact.rbegin(), 39);
}

TEST_P(Drawing, FrequenciesPassAChiSquareTest) {
  constexpr int kDraws = 6000;
  const Values logits = normal_values(12, 2);
  std::vector<int> counts(logits.size());
  for (const Pick& pick : answer(logits, draws_with_many_keys({.temperature = 1}, kDraws))) {
    ++counts[pick.token];
  }
  double statistic = 0;
  for (TokenId token = 0; token < 12; ++token) {
    const double expected = kDraws * std::exp(logprob_of(logits, token));
    statistic += (counts[token] - expected) * (counts[token] - expected) / expected;
  }
  EXPECT_LT(statistic, 31.3);  // 11 degrees of freedom, p = 0.001.
}

TEST_P(Drawing, EditsChangeThePickButNotItsLogprob) {
  const Values logits = {4, 3, -1, -1.5F, 2.5F};
  const auto picked = [&](std::vector<LogitEdit> edits) {
    const Pick& pick = answer(
        logits, {.edits = edits, .repetition_penalty = 2, .want_logprobs = true, .top_count = 1});
    EXPECT_NEAR(pick.logprob, logprob_of(logits, pick.token), 1e-5);
    EXPECT_EQ(pick.top[0].token, 0);
    return pick.token;
  };
  EXPECT_EQ(picked({{.token = 3, .bias = 6}}), 3);
  EXPECT_EQ(picked({{.token = 0, .repeated = true}}), 1);
  EXPECT_EQ(picked({{.token = 0, .bias = 2.5F, .repeated = true}}), 0);
  EXPECT_EQ(picked({{.token = 1, .penalty = 1}, {.token = 0, .penalty = 2}}), 4);
  EXPECT_EQ(
      picked({{0, 0, kBanned}, {1, 0, kBanned}, {4, 0, kBanned}, {.token = 2, .repeated = true}}),
      3);
}

TEST_P(Drawing, ScoresATokenAndListsTheBest) {
  const Values logits = tied_logits(3001, 3, 1);
  const std::vector<TokenId> order = ranking_of(logits);
  for (const int count : {1, 5, 20, kMaxTopTokens}) {
    const Pick& pick =
        answer(logits,
               {.kind = Draw::Kind::score, .token = 77, .want_logprobs = true, .top_count = count});
    EXPECT_EQ(pick.token, 77);
    EXPECT_NEAR(pick.logprob, logprob_of(logits, 77), 1e-5);
    ASSERT_EQ(std::ssize(pick.top), count);
    for (int i = 0; i < count; ++i) ASSERT_EQ(pick.top[i].token, order[i]);
    EXPECT_NEAR(pick.top.back().logprob, logprob_of(logits, order[count - 1]), 1e-5);
  }
}

TEST_P(Drawing, RanksEditedLogprobsAndOmitsTheBanned) {
  const Values logits = {4, 3, 2, 1};
  const LogitEdit edits[] = {{.token = 0, .penalty = kBanned}, {.token = 1, .repeated = true}};
  const Pick& pick = answer(logits, {.kind = Draw::Kind::rank,
                                     .edits = edits,
                                     .repetition_penalty = 2,
                                     .want_logprobs = true,
                                     .top_count = 8});
  ASSERT_EQ(pick.top.size(), 3U);
  EXPECT_EQ(pick.top[0].token, 2);
  EXPECT_EQ(pick.top[1].token, 1);
  EXPECT_NEAR(pick.top[1].logprob, logprob_of(logits, 1), 1e-5);
  EXPECT_NEAR(pick.top[1].score, 2 * logprob_of(logits, 1), 1e-5);
}

TEST_P(Drawing, ABadRowFailsOnlyItsOwnDraw) {
  constexpr int kWidth = 301;
  Values logits = normal_values(5 * kWidth, 4);
  logits[kWidth - 1] = -std::nanf("");
  logits[kWidth + 17] = kBanned;
  std::fill_n(&logits[2 * kWidth], kWidth, -kBanned);
  logits[3 * kWidth + 5] = -kBanned;
  logits[3 * kWidth + 9] = 50;
  std::vector<LogitEdit> ban_all(kWidth, {.penalty = kBanned});
  for (TokenId token = 0; token < kWidth; ++token) ban_all[token].token = token;

  for (const Filter& filter : {Filter{}, Filter{1e-5F}, Filter{1, 4, false, 0.5F}}) {
    std::vector<Draw> draws(5, {.filter = filter});
    for (int row = 0; row < 5; ++row) draws[row].logit_row = row;
    draws[4].edits = ban_all;
    const std::span<const Pick> answers = answer(logits, draws, 5);
    for (int row = 0; row < 5; ++row) {
      EXPECT_EQ(answers[row].failed, row != 3) << row;
      EXPECT_EQ(answers[row].token, row == 3 ? 9 : 0);
    }
  }
}

TEST_P(Drawing, PicksAddUpUntilTheyAreRead) {
  const auto logits = backend->make_rows(2, 3);
  backend->write_rows(*logits, Values{0, 2, 1, 0, 1, 2});
  picks = backend->make_picks();
  for (const int count : {40, 2}) {
    for (int i = 0; i < count; ++i) {
      const Draw draw = {.logit_row = i % 2, .want_logprobs = true, .top_count = 2};
      backend->draw(*logits, {&draw, 1}, *picks);
    }
    const std::span<const Pick> answers = backend->read(*picks);
    ASSERT_EQ(std::ssize(answers), count);
    for (int i = 0; i < count; ++i) {
      EXPECT_EQ(answers[i].token, 1 + i % 2);
      EXPECT_EQ(answers[i].top[1].token, 2 - i % 2);
    }
  }
}

}  // namespace
}  // namespace paceline
