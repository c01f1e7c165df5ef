#include "decode/rules.h"

#include <gmock/gmock.h>

#include <cmath>

namespace paceline {
namespace {

Rules rules_for(const SamplingParams& params, const GenerationConfig& defaults = {},
                const std::vector<TokenId>& prompt = {1, 2, 3}) {
  return make_rules(params, prompt,
                    {.vocabulary = 5000, .context = 100, .pool_tokens = 64, .defaults = defaults});
}

TEST(Rules, EveryRefusalNamesItsField) {
  std::map<TokenId, float> many_biases;
  for (TokenId token = 0; token <= 4096; ++token) many_biases[token] = 1;
  const std::vector<std::pair<SamplingParams, const char*>> cases = {
      {{.n = 0}, "n must be from 1 to 128, but is 0"},
      {{.n = 129}, "n must"},
      {{.max_tokens = -2}, "max_tokens"},
      {{.max_tokens = 4, .min_tokens = 5}, "min_tokens must be from 0 to 4"},
      {{.temperature = -1}, "temperature"},
      {{.temperature = NAN}, "temperature"},
      {{.temperature = INFINITY}, "temperature"},
      {{.top_k = -2}, "top_k"},
      {{.top_p = 1.5F}, "top_p"},
      {{.min_p = -0.1F}, "min_p"},
      {{.repetition_penalty = 0}, "repetition_penalty"},
      {{.presence_penalty = 3}, "presence_penalty"},
      {{.frequency_penalty = NAN}, "frequency_penalty"},
      {{.logit_bias = {{5000, 1}}}, "logit_bias has the token id 5000"},
      {{.logit_bias = {{-5, 1}}}, "logit_bias"},
      {{.logit_bias = {{1, 101}}}, "logit_bias"},
      {{.logit_bias = many_biases}, "logit_bias may have at most 4096"},
      {{.no_repeat_ngram_size = -1}, "no_repeat_ngram_size"},
      {{.stop = {""}}, "stop"},
      {{.stop = {"\xFF"}}, "stop"},
      {{.stop = {std::string(1025, 'x')}}, "stop"},
      {{.stop = std::vector<std::string>(65, "x")}, "stop"},
      {{.stop_token_ids = {999999}}, "stop_token_ids"},
      {{.logprobs = 21}, "logprobs"},
      {{.prompt_logprobs = -1}, "prompt_logprobs"},
      {{.num_beams = 65}, "num_beams"},
      {{.n = 3, .num_beams = 2}, "n, with num_beams, must be from 1 to 2"},
      {{.max_tokens = 0, .num_beams = 2}, "max_tokens"},
      {{.temperature = 0.7F, .num_beams = 2}, "num_beams above 1 does not sample"},
      {{.top_k = 5, .num_beams = 2}, "num_beams above 1 does not sample"},
      {{.num_beam_groups = 2}, "num_beam_groups"},
      {{.num_beams = 4, .num_beam_groups = 2}, "num_beam_groups above 1 and diversity_penalty"},
      {{.num_beams = 4, .diversity_penalty = 1}, "num_beam_groups above 1 and diversity_penalty"},
      {{.num_beams = 4, .num_beam_groups = 3, .diversity_penalty = 1}, "num_beam_groups must div"},
      {{.length_penalty = NAN}, "length_penalty"},
      {{.draft_tokens = -1}, "draft_tokens"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { rules_for(refused.first); },
                testing::ThrowsMessage<Error>(testing::StartsWith(refused.second)));
  }
  for (const TokenId token : {-5, 5000}) {
    EXPECT_THAT(
        [&] {
          rules_for({}, {}, {1, token});
        },
        testing::ThrowsMessage<Error>(testing::StartsWith("prompt has the token id")));
  }
}

TEST(Rules, UnsetFieldsTakeTheModelsAndBeamsTakeNone) {
  const GenerationConfig model{
      .temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .repetition_penalty = 1.1F};
  EXPECT_THAT(rules_for({}).filter, testing::FieldsAre(1, 0, false, 1, 0));
  EXPECT_THAT(rules_for({}, model).filter, testing::FieldsAre(0.7F, 20, false, 0.8F, 0));
  EXPECT_THAT(rules_for({.top_k = -1, .top_p = 1}, model).filter,
              testing::FieldsAre(0.7F, 0, false, 1, 0));
  EXPECT_EQ(rules_for({}, model).repetition_penalty, 1.1F);
  EXPECT_EQ(rules_for({.num_beams = 2}, model).repetition_penalty, 1);
}

TEST(Rules, AModelsDefaultThatIsOutOfRangeIsPassedOver) {
  const GenerationConfig model{
      .temperature = 1001, .top_k = -2, .top_p = 2, .min_p = -1, .repetition_penalty = 0};
  EXPECT_THAT(rules_for({}, model).filter, testing::FieldsAre(1, 0, false, 1, 0));
  EXPECT_EQ(rules_for({}, model).repetition_penalty, 1);
  EXPECT_EQ(rules_for({}, {.repetition_penalty = 0.01F}).repetition_penalty, 0.01F);
}

TEST(Rules, GreedyIsTheModelsWishOrATinyTemperature) {
  const GenerationConfig model{.do_sample = false, .temperature = 0.6F};
  EXPECT_EQ(rules_for({}, model).filter.temperature, 0);
  EXPECT_EQ(rules_for({.temperature = 0.5F}, model).filter.temperature, 0.5F);
  EXPECT_EQ(rules_for({.temperature = 1e-30F}).filter.temperature, 0);
}

TEST(Rules, PaddingIsTheModelsOrItsFirstEos) {
  EXPECT_EQ(rules_for({}, {.eos_tokens = {7, 8}, .pad_token = 8}).pad_token, 8);
  EXPECT_EQ(rules_for({}, {.eos_tokens = {7, 8}}).pad_token, 7);
}

TEST(Rules, TheNearestLimitGivesTheReason) {
  const auto limit = [](const SamplingParams& params) {
    const Rules rules = rules_for(params);
    return std::pair(rules.max_tokens, rules.at_limit);
  };
  EXPECT_EQ(limit({.max_tokens = 62}), std::pair(62, FinishDetail::max_tokens));
  EXPECT_EQ(limit({.max_tokens = 63}), std::pair(62, FinishDetail::out_of_memory));
  EXPECT_EQ(limit({.num_beams = 2}), std::pair(97, FinishDetail::context_full));
}

}  // namespace
}  // namespace paceline
