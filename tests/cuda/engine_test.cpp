// The promise of exactness, with the real engine and drafters over the GPU.

#include <gmock/gmock.h>

#include <bit>

#include "cuda/on_gpu.h"
#include "draft/drafters.h"
#include "engine/core.h"

namespace paceline {
namespace {

struct Setting {
  ModelLimits limits{.pool_blocks = 256, .rows = 1024, .logit_rows = 128, .context = 1024};
  CoreOptions options{.prefix_cache = false};
  bool lookup = false;
  bool draft_model = false;
};

/// Greedy, sampled and beam requests behind a shared prefix. Their prompts repeat, for lookup.
std::vector<Request> mixed_requests() {
  const std::vector<SamplingParams> kinds = {
      {.temperature = 0},
      {.temperature = 1},
      {.temperature = 0.7F, .top_k = 40, .top_p = 0.9F},
      {.temperature = 1.2F, .min_p = 0.05F},
      {.temperature = 0, .repetition_penalty = 1.3F, .frequency_penalty = 0.2F},
      {.n = 2, .temperature = 1, .top_k = 5, .top_k_ties = TopKTies::exact},
      {.n = 2, .num_beams = 3},
      {.temperature = 0}};
  std::vector<Request> requests;
  for (SamplingParams params : kinds) {
    const auto index = static_cast<int>(requests.size());
    std::vector<TokenId> prompt(100 + 40 * index);
    for (int i = 0; i < std::ssize(prompt); ++i) {
      prompt[i] = static_cast<TokenId>(mix_bits(i < 96 ? i : i % 23 + 1000 * index) % 256);
    }
    params.max_tokens = 60;
    params.seed = index;
    params.ignore_eos = true;
    params.logprobs = 2;
    requests.push_back({prompt, params});
  }
  return requests;
}

struct Outcome {
  std::vector<std::vector<std::uint32_t>> bits;  ///< Each choice's tokens and logprobs.
  EngineStats stats;
};

class Exactness : public OnGpu {
 protected:
  Outcome run(const Setting& setting) {
    const auto model = random_model(*gpu, small_config(), setting.limits, weights, kv);
    CostModel costs;
    DrafterSet drafters{.lookup = setting.lookup};
    if (setting.draft_model) {
      // The same weights at another precision guess well, but not always.
      drafters.networks.push_back(make_model_network(
          random_model(*gpu, small_config(), setting.limits, WeightType::q8, KvType::bf16)));
    }
    const bool drafts = setting.lookup || setting.draft_model;
    const Drafters made = make_drafters(std::move(drafters), model->vocabulary(), steady_seconds);
    EngineCore engine(
        {*model, TextCodec::of_bytes(), costs, std::span(made).first(drafts ? made.size() : 0)},
        setting.options);
    std::vector<RequestHandle> handles;
    for (const Request& request : mixed_requests()) handles.push_back(engine.submit(request));
    while (engine.step()) {
    }

    Outcome outcome{.stats = engine.stats()};
    for (const RequestHandle& handle : handles) {
      for (const Choice& choice : handle.result().choices) {
        EXPECT_EQ(choice.finish, FinishDetail::max_tokens) << handle.result().error;
        EXPECT_EQ(choice.logprobs.size(), 60);
        auto& bits = outcome.bits.emplace_back(choice.token_ids.begin(), choice.token_ids.end());
        for (const PositionLogprobs& position : choice.logprobs) {
          bits.push_back(std::bit_cast<std::uint32_t>(position.chosen.logprob));
          for (const TokenLogprob& top : position.top) bits.push_back(top.token);
        }
      }
    }
    return outcome;
  }

  void check_every_setting() {
    const Outcome alone = run({.options = {.max_seqs = 1, .prefix_cache = false}});
    const auto same = [&](const char* name, const Setting& setting) {
      const Outcome outcome = run(setting);
      EXPECT_TRUE(outcome.bits == alone.bits) << name;
      return outcome.stats;
    };
    EXPECT_LT(same("together", {}).steps, alone.stats.steps);
    same("small chunks", {.limits = {256, 19, 19, 1024}});
    EXPECT_GT(same("prefix cache", {.options = {.prefix_cache = true}}).cached_tokens, 0);
    EXPECT_GT(same("small pool", {.limits = {24, 1024, 128, 1024}}).preemptions, 0);
    same("many steps", {.options = {.steps_per_schedule = 8}});
    EXPECT_GT(same("lookup", {.options = {.draft_tokens = 5}, .lookup = true}).drafted_tokens, 0);
    EXPECT_GT(
        same("draft model", {.options = {.draft_tokens = 6}, .draft_model = true}).accepted_tokens,
        0);
    same("everything", {.limits = {30, 100, 50, 1024},
                        .options = {.steps_per_schedule = 4},
                        .lookup = true,
                        .draft_model = true});
  }

  WeightType weights = WeightType::bf16;
  KvType kv = KvType::f16;
};

TEST_F(Exactness, HoldsAtTheDefaults) { check_every_setting(); }

TEST_F(Exactness, HoldsAtEightBits) {
  weights = WeightType::q8;
  kv = KvType::q8;
  check_every_setting();
}

}  // namespace
}  // namespace paceline
