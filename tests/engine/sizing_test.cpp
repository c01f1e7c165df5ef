#include "engine/sizing.h"

#include <gmock/gmock.h>

#include "model/random_checkpoint.h"
#include "model/transformer.h"

namespace paceline {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;
constexpr std::size_t kBlockBytes = std::size_t{4} << 20;

Architecture eight_billion() {
  return llama_of({152000, 4096, 14336, 32, 32, 8, 128, 131072}).build();
}

ModelLimits limits_for(const EngineOptions& options, std::size_t available = 16 * kGiB) {
  return target_limits(eight_billion(), options, tune(options), {available, kBlockBytes});
}

auto refused_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

OpenModel open_gguf(bool qkv_bias = false) {
  Transformer model = llama_of({8, 8, 8, 1, 1, 1, 8, 8});
  model.outline.is_gguf = true;
  model.attention.qkv_bias = qkv_bias;
  return {model.build(), make_random_checkpoint(model.build(), 1)};
}

TEST(Sizing, ModelsDivideMemoryEquallyButForWhatOneCannotUse) {
  const MemoryNeed needs[] = {{10, 1000}, {5, 15}, {20, 1000}};
  const auto available = [](const MemoryShare& share) { return share.available; };
  const auto shares = divide_memory({.available = 250}, needs);
  EXPECT_THAT(shares, testing::ElementsAre(testing::ResultOf(available, 110),
                                           testing::ResultOf(available, 20),
                                           testing::ResultOf(available, 120)));
  EXPECT_EQ(divide_memory({.available = 9000, .kv_memory = 250}, needs)[2].kv_memory, 120);
  EXPECT_THAT([&] { divide_memory({.available = 34}, needs); },
              refused_with("these 3 models need"));
}

TEST(Sizing, PoolsThatAreSizedTogetherTakeWhatOneWould) {
  const Architecture model = eight_billion();
  const EngineOptions options;
  const MemoryNeed need = memory_need(model, options, tune(options), {0, kBlockBytes});
  int blocks = 0;
  for (const MemoryShare& share : divide_memory({64 * kGiB}, std::vector{need, need})) {
    blocks += limits_for(options, share.available).pool_blocks;
  }
  const int alone = limits_for(options, 64 * kGiB).pool_blocks;
  EXPECT_LE(blocks, alone);
  EXPECT_GE(blocks, alone * 0.95);
}

TEST(Sizing, AGgufRunsAsStoredAndOnlyOnTheCpu) {
  const OpenModel gguf = open_gguf();
  EXPECT_EQ(tune({}, gguf).weights, WeightType::stored);
  EXPECT_EQ(tune({.weights = WeightType::q8}, gguf).weights, WeightType::q8);
  EXPECT_THAT([&] { tune({.device = "cuda"}, gguf); }, refused_with("the random model is a GGUF"));
}

TEST(Sizing, TheCacheHasEightBitsOnlyBesideQuantisedWeightsWithoutBiases) {
  OpenModel model = open_gguf();
  EXPECT_EQ(tune({}, model).kv_type, KvType::q8);
  EXPECT_EQ(tune({.weights = WeightType::bf16}, model).kv_type, KvType::f16);
  model = open_gguf(/*qkv_bias=*/true);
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
  EXPECT_EQ(max_cached_bytes({}, tune({})), kGiB);
  EXPECT_THAT([] { limits_for({}, kGiB / 100); }, refused_with("no memory is left"));
}

TEST(Sizing, EveryPoolTogetherLeavesHalfOfTheAddressesForThreads) {
  const auto pool_bytes = [](const char* device, int groups, int draft_pools) {
    const EngineOptions options{.device = device};
    const PoolMemory memory{.available = 100 * kGiB,
                            .block_bytes = kBlockBytes,
                            .draft_pools = draft_pools,
                            .groups = groups,
                            .addresses = 8 * kGiB};
    return target_limits(eight_billion(), options, tune(options), memory).pool_blocks * kBlockBytes;
  };
  for (const auto& [groups, draft_pools] : {std::pair(1, 0), {3, 0}, {2, 4}}) {
    EXPECT_THAT(pool_bytes("cpu", groups, draft_pools) * (groups + draft_pools / 4),
                testing::AllOf(testing::Gt(3 * kGiB), testing::Le(4 * kGiB)));
  }
  EXPECT_GT(pool_bytes("cuda", 1, 0), 50 * kGiB);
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
