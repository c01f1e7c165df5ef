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

/// Knows only sizes, and has no features but perhaps q4.
class PlainBackend : public Backend {
 public:
  std::size_t available = std::size_t{1} << 30;
  bool has_q4 = false;

  std::string description() const override { return "plain"; }
  bool has(Feature feature) const override { return has_q4 && feature == Feature::coded_weights; }
  std::size_t available_bytes() const override { return available; }
  std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const override {
    return cpu_->matrix_bytes(outputs, inputs, type);
  }
  std::size_t kv_bytes(const KvShape&) const override { return 0; }
  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView>, Fusion, WeightType) override {
    return {};
  }
  std::unique_ptr<Vector> load_vector(std::span<const float>) override { return {}; }
  std::unique_ptr<Rows> make_rows(int, int) override { return {}; }
  std::unique_ptr<KvStore> make_kv_store(const KvShape&) override { return {}; }
  std::unique_ptr<Picks> make_picks() override { return {}; }
  std::unique_ptr<Pass> make_pass(const PassLimits&) override { return {}; }
  void write_rows(Rows&, std::span<const float>) override {}
  void read_rows(const Rows&, std::span<float>) override {}
  void run(Pass&, const Batch&, const Picks&, FunctionRef<void()>) override {}
  void embed(Pass&, const Matrix&, Rows&) override {}
  void rotations(Pass&, const Vector&, Rows&) override {}
  void project(Pass&, const Projection&) override {}
  void attend(Pass&, const Attention&) override {}
  void gather_logit_rows(Pass&, const Rows&, Rows&) override {}
  void copy_kv(KvStore&, std::span<const SlotCopy>) override {}
  void draw(const Rows&, std::span<const Draw>, Picks&) override {}
  std::span<const Pick> read(Picks&) override { return {}; }

 private:
  std::unique_ptr<Backend> cpu_ = make_reference();
};

TEST(Weights, NameEachFeatureThatTheBackEndLacks) {
  const std::pair<const char*, void (*)(ModelConfig&)> cases[] = {
      {"biases", [](ModelConfig& c) { c.qkv_bias = true; }},
      {"biases", [](ModelConfig& c) { c.output_bias = true; }},
      {"biases", [](ModelConfig& c) { c.mlp_bias = true; }},
      {"GELU", [](ModelConfig& c) { c.activation = Activation::gelu_tanh; }},
      {"query and key norms", [](ModelConfig& c) { c.head_norms = true; }},
      {"partial RoPE", [](ModelConfig& c) { c.unrotated_size = 4; }},
      {"without RoPE", [](ModelConfig& c) { c.unrotated_layers.period = 2; }},
      {"sliding window", [](ModelConfig& c) { c.sliding_window = c.max_context - 1; }},
      {"norms after", [](ModelConfig& c) { c.output_norms = true; }},
      {"scaled embeddings", [](ModelConfig& c) { c.scaled_embeddings = true; }},
      {"scaled embeddings", [](ModelConfig& c) { c.embedding_scale = 2; }},
      {"scaled residuals", [](ModelConfig& c) { c.residual_scale = 2; }},
      {"attention factor", [](ModelConfig& c) { c.rope.magnitude = 2; }},
      {"experts", [](ModelConfig& c) {
         c.experts = {4, 2, 8};
       }}};
  PlainBackend backend;
  ModelConfig config;
  const auto load = [&](WeightType type) {
    load_weights(backend, *make_random_checkpoint(config, 1), type);
  };
  for (const auto& [named, change] : cases) {
    change(config = tiny_config());
    EXPECT_THAT([&] { load(WeightType::q8); }, ThrowsMessage<Error>(HasSubstr(named)));
  }

  config = tiny_config();
  config.sliding_window = config.max_context;
  config.fused_tensors = true;
  EXPECT_NO_THROW(load(WeightType::q8));
  EXPECT_THAT([&] { load(WeightType::q4); }, ThrowsMessage<Error>(HasSubstr("q4")));
  EXPECT_THAT([&] { load(WeightType::stored); }, ThrowsMessage<Error>(HasSubstr("as stored")));
}

TEST(Weights, NameThePrecisionThatWouldFit) {
  const auto checkpoint = make_random_checkpoint(tiny_config(), 1);
  PlainBackend backend;
  backend.has_q4 = true;
  const auto refusal_at = [&](WeightType type, const char* advice) {
    backend.available = load_weights(backend, *checkpoint, type).bytes - 1;
    EXPECT_THAT([&] { load_weights(backend, *checkpoint, WeightType::f32); },
                ThrowsMessage<Error>(HasSubstr(advice)));
  };
  refusal_at(WeightType::f32, "bf16 weights would fit");
  refusal_at(WeightType::bf16, "q8 weights would fit");
  refusal_at(WeightType::q8, "q4 weights would fit");
  refusal_at(WeightType::q4, "no precision fits");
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
