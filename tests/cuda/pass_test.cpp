// Whole passes over contexts long enough for attention to be split.

#include <cmath>
#include <numeric>

#include "cuda/on_gpu.h"

namespace paceline {
namespace {

constexpr int kLength = 700;
constexpr int kPoolBlocks = 64;
constexpr ModelLimits kLimits{kPoolBlocks, 1024, 1024, 2048};

TokenId token_at(int position) { return static_cast<TokenId>(mix_bits(position + 1) % 1000); }

/// One text in scattered blocks. Its results are the logprobs of each next token.
class Text {
 public:
  explicit Text(Model& model) : model_(model), blocks_(kPoolBlocks) {
    for (int i = 0; i < kPoolBlocks; ++i) blocks_[i] = (i * 37 + 11) % kPoolBlocks;
  }

  std::vector<float> in_chunks(int chunk) {
    std::vector<float> logprobs;
    for (int first = 0; first < kLength; first += chunk) {
      start(first, std::min(first + chunk, kLength));
      for (const float logprob : finish()) logprobs.push_back(logprob);
    }
    return logprobs;
  }

  /// One known token, then the text's next ones as guesses, each after a wrong sibling.
  std::vector<float> as_tree(int first, int depth) {
    int parent = start(first, first + 1);
    for (int position = first + 1; position <= first + depth; ++position) {
      batch_.add_draft(token_at(position + 5000), parent);
      parent = batch_.add_draft(token_at(position), parent);
      ask(parent);
    }
    return finish();
  }

 private:
  int start(int first, int end) {
    std::vector<TokenId> tokens;
    for (int position = first; position < end; ++position) tokens.push_back(token_at(position));
    batch_.clear();
    draws_.clear();
    const int last = batch_.add_sequence(blocks_, first, tokens);
    for (int row = 0; row <= last; ++row) ask(row);
    return last;
  }

  void ask(int row) {
    draws_.push_back({.kind = Draw::Kind::score,
                      .logit_row = batch_.want_logits(row),
                      .token = token_at(batch_.rows()[row].position + 1)});
  }

  std::vector<float> finish() {
    model_.forward(batch_);
    model_.draw(draws_);
    std::vector<float> logprobs;
    for (const Pick& pick : model_.read()) logprobs.push_back(pick.failed ? NAN : pick.logprob);
    return logprobs;
  }

  Model& model_;
  std::vector<BlockId> blocks_;
  Batch batch_{kPoolBlocks};
  std::vector<Draw> draws_;
};

double mean_distance(const std::vector<float>& a, const std::vector<float>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus{},
                               [](float x, float y) { return std::abs(x - y); }) /
         a.size();
}

std::vector<Architecture> configs() {
  std::vector<Architecture> all;
  for (const int head_size : {20, 64, 80, 128, 256}) all.push_back(small_llama(head_size).build());
  // All that other families add, with a window inside one segment and one across several.
  for (const int window : {9, 150}) {
    Transformer model = small_llama(96);
    model.outline.embedding_scale = 16;
    model.attention.window = window;
    model.attention.rope->size = 72;
    model.attention.qkv_bias = model.attention.output_bias = model.attention.head_norms = true;
    model.mlp.bias = true;
    model.mlp.gate = Gate::gelu;
    std::vector<LayerPlan> layers = model.plan();
    for (auto& [mixer, feed_forward, further] : layers) {
      mixer.output_norm = {"after_attention_norm.weight"};
      feed_forward.output_norm = {"after_mlp_norm.weight"};
    }
    all.emplace_back(model.outline, layers);
  }
  return all;
}

using Passes = OnGpu;

TEST_F(Passes, SplitAttentionTreesAndGraphsEqualOneWholePass) {
  const auto cpu = make_backend({});
  for (const Architecture& config : configs()) {
    const std::vector<float> exact =
        Text(*random_model(*cpu, config, kLimits, WeightType::f32, KvType::f32)).in_chunks(kLength);
    for (const auto& [weights, kv, bound] : {std::tuple{WeightType::f32, KvType::f32, 1e-4},
                                             {WeightType::f32, KvType::f16, 0.005},
                                             {WeightType::bf16, KvType::bf16, 0.05},
                                             {WeightType::q8, KvType::q8, 0.1}}) {
      SCOPED_TRACE(testing::Message()
                   << "head size " << config.keys_and_values[0].head_size << ", window "
                   << config.keys_and_values[0].window << ", KV type " << int(kv));
      const auto model = random_model(*gpu, config, kLimits, weights, kv);
      Text text(*model);
      const std::vector<float> whole = text.in_chunks(kLength);
      EXPECT_LT(mean_distance(whole, exact), bound);
      for (const int chunk : {3, 50, 200}) EXPECT_TRUE(text.in_chunks(chunk) == whole) << chunk;
      for (const int first : {5, 120, 127, 380, 383, 505}) {
        EXPECT_EQ(text.as_tree(first, 12), std::vector(&whole[first], &whole[first + 13])) << first;
      }
    }
  }
}

TEST_F(Passes, ARecurringShapeIsReplayedWithEachBatchsOwnTokens) {
  const std::vector<float> table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  const TensorView tensor{
      ElementType::f32, {10, 1}, reinterpret_cast<const std::byte*>(table.data())};
  const auto matrix = gpu->load_matrix({&tensor, 1}, Fusion::stacked, WeightType::bf16);
  const auto output = gpu->make_rows(1, 1);
  const auto pass = gpu->make_pass({1, 32});
  const auto picks = gpu->make_picks();
  int calls = 0;
  for (TokenId token = 0; token < 10; ++token) {
    Batch batch(1);
    batch.add_sequence(std::array{0}, token, std::array{token});
    gpu->run(*pass, batch, *picks, [&] {
      ++calls;
      gpu->embed(*pass, *matrix, *output);
    });
    float value = -1;
    gpu->read_rows(*output, {&value, 1});
    EXPECT_EQ(value, table[token]);
  }
  EXPECT_EQ(calls, 3);
}

TEST_F(Passes, TensorsAreReadInGgufsBlocksAndOrder) {
  // Four rows of one Q8_0 block each: a scale of 1 in f16, then the row's number as every code.
  std::vector<std::uint8_t> stored;
  for (std::uint8_t row = 0; row < 4; ++row) {
    stored.insert(stored.end(), {0x00, 0x3c});
    stored.resize(stored.size() + 32, row);
  }
  const TensorView tensor{ElementType::q8_0, {4, 32}, std::as_bytes(std::span(stored)).data(), 4};
  const auto matrix = gpu->load_matrix({&tensor, 1}, Fusion::stacked, WeightType::bf16);
  const auto output = gpu->make_rows(4, 32);
  const auto pass = gpu->make_pass({4, 4});
  Batch batch(1);
  batch.add_sequence(std::array{0}, 0, std::array{0, 1, 2, 3});
  gpu->run(*pass, batch, *gpu->make_picks(), [&] { gpu->embed(*pass, *matrix, *output); });
  std::vector<float> values(4 * 32);
  gpu->read_rows(*output, values);
  EXPECT_EQ((std::array{values[0], values[33], values[66], values[127]}),
            (std::array{0.F, 2.F, 1.F, 3.F}));
}

TEST_F(Passes, ARowOfNanSpoilsOnlyTheRowsThatSeeIt) {
  for (const KvType kv : {KvType::f32, KvType::f16, KvType::bf16, KvType::q8}) {
    const auto model = random_model(*gpu, small_config(), kLimits, WeightType::bf16, kv);
    const auto failures = [&](const std::vector<TokenId>& tokens) {
      Batch batch(kPoolBlocks);
      batch.add_sequence(std::array{0}, 0, tokens);
      std::vector<Draw> draws;
      for (int row = 0; row < batch.row_count(); ++row) {
        draws.push_back({.logit_row = batch.want_logits(row)});
      }
      model->forward(batch);
      model->draw(draws);
      std::string marks;
      for (const Pick& pick : model->read()) marks += pick.failed ? 'x' : '.';
      return marks;
    };
    EXPECT_EQ(failures({1, 2, model->vocabulary(), 4}), "..xx");
    EXPECT_EQ(failures({1, 2}), "..");
  }
}

}  // namespace
}  // namespace paceline
