#include <thread>

#include "engine/rig.h"

namespace paceline::test {
namespace {

TEST(Cancel, StopsTheWorkInAnyStateAndSparesTheOthers) {
  const Request victim = sampled(100, 50, 1);
  const Request neighbour = sampled(3, 40, 2);
  const Choice whole = Rig().run(victim).choices[0];
  for (const int steps_before : {0, 2, 20}) {  // Queued, in its prompt, and decoding.
    Rig rig({.rows = 16, .logit_rows = 16});
    const RequestHandle other = rig.engine.submit(neighbour);
    RequestHandle handle = rig.engine.submit(victim);
    for (int step = 0; step < steps_before; ++step) rig.engine.step();
    handle.cancel();
    rig.engine.step();

    ASSERT_TRUE(handle.wait_for({}));
    const Choice& choice = handle.result().choices.at(0);
    EXPECT_EQ(choice.finish, FinishDetail::cancelled);
    EXPECT_EQ(choice.token_ids.empty(), steps_before < 20);
    expect_prefix(choice, whole);
    EXPECT_EQ(rig.engine.stats().kv_tokens_held, kBlockTokens);
    rig.drain();
    expect_solo({neighbour}, {other.result()});
  }
}

TEST(Cancel, DroppingOrReplacingAHandleDoesIt) {
  Rig rig;
  rig.engine.submit(sampled(3, 1000, 1));
  RequestHandle handle = rig.engine.submit(sampled(3, 1000, 2));
  handle = rig.engine.submit(sampled(3, 2, 3));
  EXPECT_EQ(rig.engine.stats().waiting_requests, 3);
  rig.drain();
  EXPECT_EQ(rig.engine.stats().generated_tokens, 2);
}

TEST(Handles, OutliveTheirEngine) {
  std::optional<Rig> rig(std::in_place);
  RequestHandle running = rig->engine.submit(sampled(3, 1000, 1));
  rig->engine.step();
  RequestHandle queued = rig->engine.submit({.prompt = "a", .params = {.n = 2, .num_beams = 2}});
  rig.reset();

  running.cancel();
  EXPECT_TRUE(running.wait_for(std::chrono::milliseconds::max()));
  EXPECT_EQ(running.read().value().token_ids.size(), 1);
  EXPECT_EQ(running.result().choices[0].finish, FinishDetail::cancelled);
  EXPECT_THAT(join_pieces(queued),
              testing::AllOf(testing::SizeIs(2), testing::Each(testing::Field(
                                                     &Choice::finish, FinishDetail::cancelled))));
}

TEST(Threads, ManyClientsSubmitReadAndCancelAtOnce) {
  constexpr int kClients = 6;
  std::vector<Request> requests;
  std::vector<Result> solo;
  for (int i = 0; i < 4 * kClients; ++i) {
    requests.push_back(sampled(10 + 3 * i, 40, i));
    requests.back().params.n = 1 + i % 2;
    solo.push_back(Rig().run(requests.back()));
  }

  Rig rig({.pool_tokens = 256, .options = {.own_thread = true}});
  EXPECT_THROW(rig.engine.step(), Error);
  const auto client = [&](int first) {
    for (std::size_t i = first; i < requests.size(); i += kClients) {
      RequestHandle handle = rig.engine.submit(requests[i]);
      const bool cancels = i % 5 == 0;
      const std::jthread canceller([&] {
        if (cancels) handle.cancel();
      });
      const std::vector<Choice> choices = join_pieces(handle);
      expect_same({.choices = choices}, handle.result());
      expect_prefix(choices[0], solo[i].choices[0]);
      if (!cancels) expect_same(handle.result(), solo[i]);
      EXPECT_GE(rig.engine.stats().generated_tokens, std::ssize(choices[0].token_ids));
    }
  };
  {
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (int first = 0; first < kClients; ++first) clients.emplace_back(client, first);
  }
  const EngineStats stats = rig.engine.stats();
  EXPECT_EQ(stats.running_requests + stats.waiting_requests + stats.kv_tokens_held, 0);
}

TEST(Threads, AnEngineMayBeDestroyedWhileItWorks) {
  std::optional<Rig> rig(std::in_place, Design{.options = {.own_thread = true}});
  RequestHandle handle = rig->engine.submit(sampled(3, 2000, 1));
  ASSERT_TRUE(handle.read());
  rig.reset();
  EXPECT_TRUE(handle.wait_for({}));
}

}  // namespace
}  // namespace paceline::test
