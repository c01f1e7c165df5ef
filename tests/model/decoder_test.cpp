#include <gmock/gmock.h>

#include <cfenv>

#include "backend/every_backend.h"
#include "model/tiny_model.h"

namespace paceline {
namespace {

constexpr ModelLimits kLimits = {.pool_blocks = 4, .rows = 64, .logit_rows = 64, .context = 128};
constexpr BlockId kBlocks[] = {2, 0, 3};
constexpr int kLength = 44;

/// The logprob of token 5 in each logit row.
Values forward_and_score(Model& model, const Batch& batch) {
  model.forward(batch);
  std::vector<Draw> draws(batch.logit_count(),
                          {.kind = Draw::Kind::score, .token = 5, .want_logprobs = true});
  for (int row = 0; row < batch.logit_count(); ++row) draws[row].logit_row = row;
  model.draw(draws);
  Values logprobs;
  for (const Pick& pick : model.read()) logprobs.push_back(pick.logprob);
  return logprobs;
}

Values score_in_chunks(Model& model, int chunk) {
  const std::vector<TokenId> tokens = random_tokens(kLength, 1);
  Values logprobs;
  for (int first = 0; first < kLength; first += chunk) {
    Batch batch(kLimits.pool_blocks);
    batch.add_sequence(kBlocks, first,
                       std::span(tokens).subspan(first, std::min(chunk, kLength - first)));
    for (int row = 0; row < batch.row_count(); ++row) batch.want_logits(row);
    std::ranges::copy(forward_and_score(model, batch), std::back_inserter(logprobs));
  }
  return logprobs;
}

using Decoding = BackendTest;
FOR_EVERY_BACKEND(Decoding);

TEST_P(Decoding, StaysNearTheReferenceInF32AndIgnoresChunking) {
  const auto reference = make_reference();
  const Values exact =
      score_in_chunks(*make_tiny_model(*reference, kLimits, WeightType::f32, KvType::f32), kLength);
  const std::tuple<WeightType, KvType, float> precisions[] = {
      {WeightType::f32, KvType::f32, 1e-3F},
      {WeightType::bf16, KvType::bf16, 0.2F},
      {WeightType::q8, KvType::f16, 0.5F},
      {WeightType::q8, KvType::q8, 0.5F}};
  for (const auto& [weights, kv, tolerance] : precisions) {
    const auto model = make_tiny_model(*backend, kLimits, weights, kv);
    const Values whole = score_in_chunks(*model, kLength);
    EXPECT_THAT(whole, testing::Pointwise(testing::FloatNear(tolerance), exact));
    for (const int chunk : {1, 5}) EXPECT_TRUE(same_bits(score_in_chunks(*model, chunk), whole));
  }
}

TEST_P(Decoding, GivesGuessesAndLaterRowsTheBitsOfAPlainRun) {
  const auto model = make_tiny_model(*backend, kLimits);
  const Values plain = score_in_chunks(*make_tiny_model(*backend, kLimits), 1);
  const std::vector<TokenId> tokens = random_tokens(kLength, 1);

  Batch batch(kLimits.pool_blocks);
  batch.add_sequence(kBlocks, 0, std::span(tokens).first(29));
  model->forward(batch);

  batch.clear();
  batch.add_sequence(std::vector<BlockId>{1}, 0, random_tokens(7, 2));
  int row = batch.add_sequence(kBlocks, 29, std::span(tokens).subspan(29, 1));
  batch.want_logits(row);
  std::vector<SlotCopy> commits;
  for (int position = 30; position < 36; ++position) {
    batch.add_draft(tokens[position] ^ 1, row);
    row = batch.add_draft(tokens[position], row);
    batch.want_logits(row);
    commits.push_back({batch.rows()[row].slot, slot_of(kBlocks, position)});
  }
  EXPECT_TRUE(same_bits(forward_and_score(*model, batch), rows_of(plain, 1, 29, 7)));

  model->edit_cache(0, {commits});
  batch.clear();
  batch.want_logits(batch.add_sequence(kBlocks, 36, std::span(tokens).subspan(36)));
  EXPECT_TRUE(same_bits(forward_and_score(*model, batch), rows_of(plain, 1, kLength - 1)));
}

TEST_P(Decoding, FeedsPicksBackWithoutReadingThem) {
  const auto model = make_tiny_model(*backend, kLimits);
  const auto generate = [&](bool read_each) {
    std::vector<TokenId> tokens;
    TokenId next = 9;
    for (int step = 0; step < 6; ++step) {
      Batch batch(kLimits.pool_blocks);
      batch.want_logits(batch.add_sequence(kBlocks, step, {&next, 1}));
      model->forward(batch);
      const Draw draw = {.filter = {.temperature = 1, .top_k = 9}, .noise = {3, 0, 0U + step}};
      model->draw({&draw, 1});
      next = read_each ? tokens.emplace_back(model->read()[0].token) : token_of_pick(step);
    }
    if (read_each) return tokens;
    for (const Pick& pick : model->read()) tokens.push_back(pick.token);
    return tokens;
  };
  EXPECT_EQ(generate(false), generate(true));
}

TEST(Decoder, IgnoresTheCallersRoundingMode) {
  const auto backend = make_backend({.threads = 1});
  const auto model = make_tiny_model(*backend, kLimits);
  const Values nearest = score_in_chunks(*model, 9);
  std::fesetround(FE_UPWARD);
  const Values upward = score_in_chunks(*model, 9);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(same_bits(upward, nearest));
}

TEST(Decoder, GivesWindowsTheirOwnGroupsUnlessAskedNotTo) {
  const auto backend = make_reference();
  Transformer model = tiny_llama();
  model.layers = 6;
  model.attention.window = 40;
  model.unwindowed_layers = {.period = 3};
  const auto groups = [&](int context, bool flat) {
    return CachePlan(*backend, model.build(), context, {.flat = flat}).groups;
  };
  ASSERT_EQ(groups(41, false).size(), 2);
  EXPECT_EQ(groups(41, false)[1].window, 40);
  EXPECT_GT(groups(41, false)[1].block_bytes, groups(41, false)[0].block_bytes);
  EXPECT_EQ(groups(41, true).size(), 1);
  EXPECT_EQ(groups(40, false).size(), 1);
}

}  // namespace
}  // namespace paceline
