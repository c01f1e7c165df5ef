#include "engine/rig.h"

namespace paceline::test {
namespace {

std::vector<Request> many(int count, int prompt_length, int tokens) {
  std::vector<Request> requests;
  requests.reserve(count);
  for (int i = 0; i < count; ++i) requests.push_back(sampled(prompt_length, tokens, i));
  return requests;
}

Request with_beams(Request request, int beams, int returned) {
  request.params.num_beams = beams;
  request.params.n = returned;
  return request;
}

TEST(Pool, PreemptedRequestsLoseNothing) {
  for (const bool prefix_cache : {true, false}) {
    for (const auto& [pool, requests] : {std::pair(64, many(4, 5, 35)), {512, many(8, 10, 190)}}) {
      Rig rig({.pool_tokens = pool, .options = {.prefix_cache = prefix_cache}});
      expect_solo(requests, rig.run_all(requests));
      EXPECT_GT(rig.engine.stats().preemptions, 0);
    }
  }
}

TEST(Pool, APromptThatBarelyFitsSparesItsNeighbours) {
  std::vector<Request> requests = many(4, 40, 12);
  requests[0] = sampled(500, 12, 9);
  expect_solo(requests, Rig({.pool_tokens = 512}).run_all(requests));
  std::ranges::reverse(requests);
  expect_solo(requests, Rig({.pool_tokens = 512}).run_all(requests));
}

TEST(Pool, WhatCannotFitDoesNotHangTheQueue) {
  Rig rig({.pool_tokens = 64});
  EXPECT_THAT([&] { rig.engine.submit(sampled(100, 1, 1)); },
              testing::ThrowsMessage<Error>(
                  testing::HasSubstr("the prompt has 100 tokens, but the KV pool holds 64")));
  const std::vector<Result> results = rig.run_all({sampled(60, 20, 2), sampled(4, 4, 3)});
  EXPECT_EQ(results[0].choices[0].finish, FinishDetail::out_of_memory);
  EXPECT_EQ(results[0].choices[0].token_ids.size(), 5);
  expect_prefix(results[0].choices[0], Rig().run(sampled(60, 20, 2)).choices[0]);
  expect_solo({sampled(4, 4, 3)}, {results[1]});
}

TEST(Pool, EachChoiceMayUseAllOfIt) {
  Request request = sampled(40, 200, 1);
  request.params.n = 3;
  const Result whole = Rig().run(request);
  const Result cut = Rig({.pool_tokens = 128}).run(request);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(cut.choices[i].finish, FinishDetail::out_of_memory);
    EXPECT_EQ(cut.choices[i].token_ids.size(), 128 + 1 - 40);
    expect_prefix(cut.choices[i], whole.choices[i]);
  }
}

TEST(Pool, BeamsOutOfMemoryAreThoseOfAShorterSearch) {
  Request request = with_beams(sampled(40, 500, 1), 4, 2);
  Rig rig({.pool_tokens = 256});
  const std::vector<Result> results = rig.run_all({request, sampled(10, 100, 2)});
  expect_solo({sampled(10, 100, 2)}, {results[1]});

  request.params.max_tokens = results[0].choices[0].token_ids.size();
  EXPECT_GT(request.params.max_tokens, 32);
  Result shorter = Rig().run(request);
  for (Choice& choice : shorter.choices) choice.finish = FinishDetail::out_of_memory;
  expect_same(results[0], shorter);
}

TEST(Pool, PreemptedBeamsShareTheirPromptAgain) {
  const std::vector<Request> requests = {sampled(10, 370, 1),
                                         with_beams(sampled(170, 60, 2), 3, 3)};
  Rig rig({.pool_tokens = 384, .rows = 2, .logit_rows = 2, .options = {.prefix_cache = false}});
  expect_solo(requests, rig.run_all(requests));
  EXPECT_GT(rig.engine.stats().preemptions, 0);
}

TEST(PrefixCache, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  std::vector<Request> requests = many(16, 20, 2);
  const Tokens prefix = prompt_of(1400, 99);
  for (Request& request : requests) {
    auto& prompt = std::get<Tokens>(request.prompt);
    prompt.insert(prompt.begin(), prefix.begin(), prefix.end());
  }
  Rig rig({.rows = 512});
  expect_solo(requests, rig.run_all(requests));
  const EngineStats stats = rig.engine.stats();
  EXPECT_EQ(stats.prompt_tokens, 16 * 1420);
  EXPECT_EQ(stats.cached_tokens, 15 * (1400 / kBlockTokens * kBlockTokens));
  EXPECT_LT(stats.rows, 0.15 * 16 * 1420);
}

TEST(PrefixCache, AWarmRunEqualsAColdOneAndComputesItsLastToken) {
  Rig rig;
  EXPECT_EQ(rig.run(sampled(96, 1, 1)).cached_tokens, 0);
  const Result warm = rig.run(sampled(96, 64, 1));
  EXPECT_EQ(warm.cached_tokens, 64);
  expect_solo({sampled(96, 64, 1)}, {warm});

  Request next_turn = sampled(96, 4, 1);
  std::ranges::copy(warm.choices[0].token_ids,
                    std::back_inserter(std::get<Tokens>(next_turn.prompt)));
  EXPECT_EQ(rig.run(next_turn).cached_tokens, 128) << "generated tokens are cached too";
}

TEST(PrefixCache, SaltsShareNothingAndItCanBeTurnedOff) {
  std::vector<Request> requests(4, sampled(100, 1, 1));
  requests[1].cache_salt = requests[3].cache_salt = "one";
  requests[2].cache_salt = "two";
  const auto cached = [&](bool prefix_cache) {
    std::vector<int> counts;
    for (const Result& result :
         Rig({.options = {.prefix_cache = prefix_cache}}).run_all(requests)) {
      counts.push_back(result.cached_tokens);
    }
    return counts;
  };
  EXPECT_THAT(cached(true), testing::ElementsAre(0, 0, 0, 96));
  EXPECT_THAT(cached(false), testing::Each(0));
}

}  // namespace
}  // namespace paceline::test
