// What windows and states save, and what they still share. The simulator checks their exactness.

#include "engine/rig.h"

namespace paceline::test {
namespace {

using Kind = CacheGroup::Kind;
const Groups kWindowed = {{}, {Kind::window, 5, 64}};
const Groups kRecurrent = {{}, {Kind::state, 10}};

Request request_of(Tokens prompt, int tokens = 4) {
  Request request = sampled(1, tokens, 1);
  request.prompt = std::move(prompt);
  return request;
}

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TEST(Windows, Gemma27BAt32768TokensHoldsUnderAQuarter) {
  constexpr int kTokens = 32768;
  // 52 of its 62 layers have a window.
  Rig rig({.groups = {{Kind::full, 10}, {Kind::window, 52, 1024}},
           .pool_tokens = kTokens,
           .rows = 512,
           .context = kTokens});
  const RequestHandle handle = rig.engine.submit(sampled(kTokens - 2, 2, 1));
  std::size_t most = 0;
  while (rig.engine.step()) most = std::max(most, rig.model.resident_bytes());
  EXPECT_EQ(handle.result().choices[0].token_ids.size(), 2);
  EXPECT_LE(most, rig.memory().total() / 4);
}

TEST(Windows, APoolHoldsALongerSequenceThanItsTokens) {
  // The budget is 8 * 6. The window takes 3 * 5, which leaves 33 blocks.
  Rig rig({.groups = kWindowed, .pool_tokens = 256});
  const Request request = sampled(900, 500, 1);
  const Choice cut = rig.run(request).choices[0];
  EXPECT_EQ(cut.finish, FinishDetail::out_of_memory);
  EXPECT_EQ(cut.token_ids.size(), 33 * kBlockTokens + 1 - 900);
  expect_prefix(cut, Rig({.groups = kWindowed}).run(request).choices[0]);
}

class Grouped : public testing::TestWithParam<Groups> {
 protected:
  Result run_exactly(const Request& request) {
    Result result = rig.run(request);
    expect_same(result, Rig({.groups = GetParam()}).run(request));
    return result;
  }

  Rig rig{{.groups = GetParam(), .pool_tokens = 8192}};
  const Tokens system = prompt_of(700, 7);
};
INSTANTIATE_TEST_SUITE_P(WindowsAndStates, Grouped, testing::Values(kWindowed, kRecurrent),
                         [](const auto& info) { return info.index == 0 ? "window" : "state"; });

TEST_P(Grouped, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  std::vector<Request> requests(16);
  for (int i = 0; i < 16; ++i) requests[i] = request_of(joined(system, prompt_of(150, i)));
  rig.run_all(requests);
  EXPECT_EQ(rig.engine.stats().cached_tokens, 15 * 672);
  EXPECT_EQ(rig.engine.stats().rows, 672 + 16 * (850 - 672 + 3));
}

TEST_P(Grouped, WhereTwoPromptsHavePartedAThirdIsServed) {
  const auto cached = [&](int seed) {
    return run_exactly(request_of(joined(system, prompt_of(200, seed)))).cached_tokens;
  };
  EXPECT_EQ(cached(1), 0);
  EXPECT_EQ(cached(2), 0) << "a hit needs every group";
  EXPECT_EQ(cached(3), 672);
}

TEST_P(Grouped, AChatsNextTurnGoesOnFromTheLastPromptEvenIfTheReplyHasChanged) {
  Tokens chat = system;
  int last_prompt = 0;
  for (int turn = 0; turn < 6; ++turn) {
    const Tokens header = prompt_of(9, 50);
    const Result result = run_exactly(request_of(joined(chat, header), 150));
    EXPECT_GT(result.cached_tokens, last_prompt - 2 * kBlockTokens);
    last_prompt = static_cast<int>(chat.size());
    chat = joined(chat, prompt_of(45, turn + 100));
  }
}

TEST_P(Grouped, PreemptedChoicesAndBeamsLoseNothing) {
  std::vector<Request> requests = {sampled(100, 300, 1), sampled(90, 200, 2), sampled(70, 40, 3)};
  requests[1].params.n = 3;
  requests[2].params.num_beams = 3;
  Rig tight({.groups = GetParam(), .pool_tokens = GetParam()[1].is_state() ? 1200 : 256});
  const std::vector<Result> results = tight.run_all(requests);
  EXPECT_GT(tight.engine.stats().preemptions, 0);
  for (int i = 0; i < 3; ++i) expect_same(results[i], rig.run(requests[i]));
}

TEST(States, SnapshotsGoBeforeAnyoneWaits) {
  // Room for the prompt's blocks and one state, and for no snapshot.
  Rig rig({.groups = kRecurrent, .pool_tokens = 224});
  const Request request = sampled(200, 20, 1);
  expect_same(rig.run(request), Rig({.groups = kRecurrent}).run(request));
  EXPECT_EQ(rig.run(request).cached_tokens, 0);
  EXPECT_EQ(rig.engine.stats().preemptions, 0);
}

}  // namespace
}  // namespace paceline::test
