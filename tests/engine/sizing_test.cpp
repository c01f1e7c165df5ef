#include "engine/sizing.h"

#include <gmock/gmock.h>

namespace paceline {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;
constexpr std::size_t kBlockBytes = std::size_t{4} << 20;

ModelConfig eight_billion() {
  return {.vocabulary = 152000,
          .hidden_size = 4096,
          .mlp_size = 14336,
          .layers = 32,
          .query_heads = 32,
          .kv_heads = 8,
          .head_size = 128,
          .max_context = 131072};
}

ModelLimits limits_for(const EngineOptions& options, std::size_t available = 16 * kGiB) {
  return target_limits(eight_billion(), options, tune(options), {available, kBlockBytes});
}

auto refused_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

struct StoredCheckpoint final : Checkpoint {
  std::string name() const override { return "a.gguf"; }
  const ModelConfig& config() const override { return shape; }
  bool runs_as_stored() const override { return true; }
  std::optional<TensorView> find(const std::string& /*tensor*/) const override { return {}; }
  ModelConfig shape;
};

TEST(Sizing, AGgufRunsAsStoredAndOnlyOnTheCpu) {
  const StoredCheckpoint gguf;
  EXPECT_EQ(tune({}, gguf).weights, WeightType::stored);
  EXPECT_EQ(tune({.weights = WeightType::q8}, gguf).weights, WeightType::q8);
  EXPECT_THAT([&] { tune({.device = "cuda"}, gguf); }, refused_with("a.gguf is a GGUF"));
}

TEST(Sizing, TheCacheHasEightBitsOnlyBesideQuantisedWeightsWithoutBiases) {
  StoredCheckpoint model;
  EXPECT_EQ(tune({}, model).kv_type, KvType::q8);
  EXPECT_EQ(tune({.weights = WeightType::bf16}, model).kv_type, KvType::f16);
  model.shape.qkv_bias = true;
  EXPECT_EQ(tune({}, model).kv_type, KvType::f16);
  EXPECT_EQ(tune({.kv_type = KvType::q8}, model).kv_type, KvType::q8);
}

TEST(Sizing, APoolThatIsAskedForIsRoundedUpToBlocks) {
  EXPECT_EQ(limits_for({.kv_tokens = 33}).pool_blocks, 2);
  EXPECT_EQ(limits_for({.kv_memory = 2 * kGiB}).pool_blocks, 512);
  EXPECT_THAT([] { limits_for({.kv_memory = 17 * kGiB}); }, refused_with("16384 MiB"));
}

TEST(Sizing, TheDefaultPoolLeavesMemoryAndKeepsOneGibOfPrefixes) {
  for (const char* device : {"cpu", "cuda"}) {
    const std::size_t bytes = limits_for({.device = device}).pool_blocks * kBlockBytes;
    EXPECT_THAT(bytes, testing::AllOf(testing::Gt(10 * kGiB), testing::Lt(14 * kGiB)));
  }
  EXPECT_EQ(max_cached_blocks({}, tune({}), kBlockBytes), 256);
  EXPECT_THAT([] { limits_for({}, kGiB / 100); }, refused_with("no memory is left"));
}

TEST(Sizing, LogitsStayModestButServeEveryRunningRequest) {
  EXPECT_LT(limits_for({}).logit_rows * sizeof(float) * 152000, 64 << 20);
  EXPECT_EQ(limits_for({.max_seqs = 200}).logit_rows, 200);
  EXPECT_EQ(limits_for({.max_batch_tokens = 3}).logit_rows, 3);
}

TEST(Sizing, ADraftPoolHasAtMostTheTargetsTokensAndAQuarterOfItsBytes) {
  const ModelLimits target{.pool_blocks = 100, .context = 1 << 20};
  EXPECT_EQ(draft_limits(eight_billion(), 1, target, 10).pool_blocks, 100);
  EXPECT_EQ(draft_limits(eight_billion(), 5, target, 10).pool_blocks, 50);
  EXPECT_EQ(draft_limits(eight_billion(), 5, target, 10).context, 131072);
}

TEST(Sizing, BadOptionsAreNamed) {
  EXPECT_THAT([] { tune({.max_seqs = 0}); }, refused_with("max_seqs must be from 1"));
  EXPECT_THAT([] { tune({.kv_tokens = -1}); }, refused_with("kv_tokens"));
  EXPECT_THAT([] { tune({.kv_tokens = 1, .kv_memory = 1}); }, refused_with("give one"));
  EXPECT_THAT([] { limits_for({.max_model_len = 131073}); }, refused_with("to 131072"));
}

}  // namespace
}  // namespace paceline
