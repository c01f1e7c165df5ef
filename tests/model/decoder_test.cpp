#include <gmock/gmock.h>

#include <cfenv>
#include <map>

#include "backend/every_backend.h"
#include "model/tiny_model.h"

namespace paceline {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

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

  model->copy_kv(commits);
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

/// The tiny model with some tensors replaced by others, or by none.
struct AlteredCheckpoint : Checkpoint {
  std::unique_ptr<Checkpoint> original = make_random_checkpoint(tiny_config(), 1);
  ModelConfig altered = tiny_config();
  std::map<std::string, std::string> replacements;

  std::string name() const override { return "altered"; }
  const ModelConfig& config() const override { return altered; }
  std::optional<TensorView> find(const std::string& tensor) const override {
    return original->find(replacements.contains(tensor) ? replacements.at(tensor) : tensor);
  }
};

TEST(Weights, ShareTheEmbeddingOnlyWhenNoOtherHeadIsStored) {
  const auto backend = make_reference();
  AlteredCheckpoint checkpoint;
  const auto load = [&] { return load_weights(*backend, checkpoint, WeightType::q8); };
  EXPECT_THAT(load().warnings, testing::IsEmpty());

  checkpoint.altered.tied_embeddings = true;
  const Weights different = load();
  EXPECT_NE(different.head, different.embedding);
  EXPECT_THAT(different.warnings, testing::ElementsAre(HasSubstr("lm_head.weight")));

  for (const char* head : {"model.embed_tokens.weight", "absent"}) {
    checkpoint.replacements["lm_head.weight"] = head;
    const Weights shared = load();
    EXPECT_EQ(shared.head, shared.embedding);
    EXPECT_LT(shared.bytes, different.bytes);
  }

  checkpoint.altered.tied_embeddings = false;
  EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr("no tensor lm_head.weight")));
}

TEST(Weights, NameATensorOfTheWrongShape) {
  AlteredCheckpoint checkpoint;
  checkpoint.altered.mlp_size = 151;
  EXPECT_THAT([&] { load_weights(*make_reference(), checkpoint, WeightType::q8); },
              ThrowsMessage<Error>(
                  AllOf(HasSubstr("gate_proj"), HasSubstr("[150, 72]"), HasSubstr("[151, 72]"))));
}

}  // namespace
}  // namespace paceline
