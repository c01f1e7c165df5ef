#include "scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <deque>

namespace paceline {
namespace {

using testing::ElementsAre;

/// A scheduler whose jobs gain a token whenever a chunk completes them.
class Floor {
 public:
  explicit Floor(int blocks, int max_running = 64)
      : cache(CacheLayout(blocks), blocks), scheduler(cache, max_running) {}

  /// Jobs with the same `token` have a common prefix.
  Job& add(int length, TokenId token, std::uint64_t call = 0) {
    Client& client = clients_.emplace_back();
    client.call = call;
    client.tokens.assign(length, token);
    client.tracks.push_back({.tokens = client.tokens, .logits_from = length - 1});
    scheduler.add(client);
    return client;
  }

  /// Returns each job's rows, in the order in which they were added.
  std::vector<int> step(const StepBudget& budget = {.rows = 1000, .logit_rows = 1000}) {
    plan = scheduler.plan(budget);
    std::vector<int> rows(clients_.size());
    for (const Chunk& chunk : plan.chunks) {
      auto& client = static_cast<Client&>(*chunk.job);
      Track& track = client.tracks[0];
      rows[client.arrival] = chunk.end - chunk.begin;
      cache.commit(track.table, track.tokens.first(chunk.end));
      track.logits_from += chunk.logit_rows;
      if (chunk.completes) client.tokens.push_back(-1);
      track.tokens = client.tokens;
    }
    return rows;
  }

  KvCache cache;
  Scheduler scheduler;
  Plan plan;

 private:
  struct Client : Job {
    std::vector<TokenId> tokens;
  };
  std::deque<Client> clients_;
};

TEST(Scheduler, GivesAWholePromptAllItsRowsOrNone) {
  Floor floor(100);
  floor.add(40, 1, /*call=*/1);  // The oldest, and longer than a step.
  floor.add(9, 2, /*call=*/1);
  floor.add(12, 3);  // The shortest party, and longer than half a step.
  floor.add(13, 4);
  EXPECT_THAT(floor.step({.rows = 16, .logit_rows = 16, .whole_prompts = true}),
              ElementsAre(40, 0, 12, 0));

  Floor roomy(100);
  for (const int length : {10, 9, 1, 5}) roomy.add(length, length, /*call=*/1);
  EXPECT_THAT(roomy.step({.rows = 16, .logit_rows = 16, .whole_prompts = true}),
              ElementsAre(10, 0, 1, 5));
}

TEST(Scheduler, MixesPromptChunksWithDecoding) {
  Floor floor(100);
  floor.add(5, 1);
  floor.add(30, 2);
  floor.add(3, 3);
  const StepBudget budget{.rows = 16, .logit_rows = 16};
  EXPECT_THAT(floor.step(budget), ElementsAre(5, 8, 3));
  EXPECT_THAT(floor.step(budget), ElementsAre(1, 14, 1));
  EXPECT_TRUE(floor.plan.rows_were_short);
  EXPECT_THAT(floor.step(budget), ElementsAre(1, 8, 1));
  EXPECT_FALSE(floor.plan.rows_were_short);
}

TEST(Scheduler, PromptRowsGoHalfToTheOldestAndHalfToTheShortest) {
  Floor floor(100);
  floor.add(500, 1);
  floor.add(400, 2);
  floor.add(300, 3);
  for (int i = 0; i < 2; ++i) floor.add(200, 4 + i, /*call=*/1);
  EXPECT_THAT(floor.step({.rows = 101, .logit_rows = 8}), ElementsAre(51, 0, 50, 0, 0));
}

TEST(Scheduler, AShortPromptLendsItsRowsToWhoeverComputesItsPrefix) {
  Floor floor(100);
  floor.add(900, 1);
  floor.add(900, 2);
  floor.add(70, 2);
  const StepBudget budget{.rows = 128, .logit_rows = 8};
  EXPECT_THAT(floor.step(budget), ElementsAre(64, 64, 0));
  EXPECT_THAT(floor.step(budget), ElementsAre(122, 0, 6));
}

TEST(Scheduler, StreamsTakeTurnsByParty) {
  Floor floor(100);
  for (int i = 0; i < 3; ++i) floor.add(1, i, /*call=*/1);
  for (int i = 0; i < 3; ++i) floor.add(1, 3 + i);
  EXPECT_THAT(floor.step({.rows = 5, .logit_rows = 5}), ElementsAre(1, 1, 0, 1, 1, 1));
  const StepBudget tight{.rows = 3, .logit_rows = 3};
  EXPECT_THAT(floor.step(tight), ElementsAre(1, 0, 0, 1, 1, 0));
  EXPECT_THAT(floor.step(tight), ElementsAre(1, 0, 0, 1, 0, 1));
}

TEST(Scheduler, ACallGivesASeatToANewcomerButKeepsItsShare) {
  Floor floor(100, 3);
  for (int i = 0; i < 4; ++i) floor.add(2, i, /*call=*/1);
  EXPECT_THAT(floor.step(), ElementsAre(2, 2, 2, 0));
  Job& newcomer = floor.add(2, 4);
  EXPECT_THAT(floor.step(), ElementsAre(1, 1, 0, 0, 2));
  floor.scheduler.remove(newcomer);
  EXPECT_THAT(floor.step(), ElementsAre(1, 1, 3, 0, 0));
  for (int i = 0; i < 3; ++i) floor.add(2, 5 + i);
  floor.step();
  EXPECT_THAT(floor.step(), ElementsAre(1, 0, 0, 0, 0, 1, 1, 0));
}

TEST(Scheduler, RunsNoMoreJobsThanItMay) {
  Floor floor(100, 2);
  Job& first = floor.add(2, 1);
  floor.add(2, 2);
  Job& third = floor.add(2, 3);
  floor.add(2, 4);
  EXPECT_THAT(floor.step(), ElementsAre(2, 2, 0, 0));
  floor.scheduler.remove(first);
  floor.scheduler.remove(third);
  EXPECT_THAT(floor.step(), ElementsAre(0, 1, 0, 2));
}

TEST(Scheduler, TilesLogitsAndKeepsThemFromTheCache) {
  Floor floor(100);
  floor.add(40, 1);
  floor.step();
  floor.add(40, 1).tracks[0].logits_from = 0;
  EXPECT_THAT(floor.step({.rows = 100, .logit_rows = 8}), ElementsAre(1, 7));
  EXPECT_EQ(floor.plan.chunks[1].begin, 0);
}

TEST(Scheduler, CutsPromptsByTimeOnlyWhileOthersDecode) {
  StepBudget budget{
      .rows = 500, .logit_rows = 8, .seconds = 101, .min_prompt_rows = 64, .seconds_per_row = 1};
  Floor floor(100);
  floor.add(200, 1);
  floor.add(2000, 2);
  EXPECT_THAT(floor.step(budget), ElementsAre(200, 300));
  EXPECT_THAT(floor.step(budget), ElementsAre(1, 100));
  budget.seconds_per_attended = 1;
  EXPECT_THAT(floor.step(budget), ElementsAre(1, 64));
}

TEST(Scheduler, TheNewestGivesUpOnlyTheBlocksNeeded) {
  Floor floor(6);
  Job& oldest = floor.add(32, 1);
  floor.add(10, 2);
  const Job& newest = floor.add(100, 3);
  EXPECT_THAT(floor.step(), ElementsAre(32, 10, 100));
  EXPECT_THAT(floor.step(), ElementsAre(1, 1, 0));
  EXPECT_EQ(floor.plan.preemptions, 1);
  EXPECT_EQ(newest.tracks[0].table.computed, 96);

  floor.add(1, 4);
  EXPECT_THAT(floor.step(), ElementsAre(1, 1, 0, 0));
  EXPECT_EQ(floor.plan.preemptions, 0);
  floor.scheduler.remove(oldest);
  EXPECT_THAT(floor.step(), ElementsAre(0, 1, 5, 1));
}

TEST(Scheduler, DecodersThatLackBlocksCannotTakeEveryRowFromTheOldest) {
  for (const StepBudget& budget :
       {StepBudget{.rows = 1, .logit_rows = 1}, StepBudget{.rows = 9, .logit_rows = 1}}) {
    Floor floor(2);
    Track& oldest = floor.add(5, 1).tracks[0];
    floor.add(32, 2);
    floor.step();
    floor.cache.shrink(oldest.table);
    floor.cache.stretch(oldest.table, 1);
    for (int step = 0; step < 6; ++step) EXPECT_GT(floor.step(budget)[0], 0);
  }
}

TEST(Scheduler, APromptThatWaitsForBlocksIsPassedOnlySoOften) {
  Floor floor(8);
  Job& first = floor.add(10, 1);
  floor.add(250, 2);
  for (int passes = 0; passes < kMostPasses; ++passes) {
    Job& small = floor.add(1, 3);
    EXPECT_EQ(floor.step().back(), 1);
    floor.scheduler.remove(small);
  }
  floor.add(1, 3);
  EXPECT_EQ(floor.step().back(), 0);
  floor.scheduler.remove(first);
  EXPECT_EQ(floor.step()[1], 250);
}

TEST(Scheduler, AJobWaitsForItsPrefixAndHoldsUpNobody) {
  Floor floor(100);
  floor.add(70, 1);
  const Job& twin = floor.add(80, 1);
  floor.add(50, 2);
  EXPECT_THAT(floor.step(), ElementsAre(70, 0, 50));
  EXPECT_THAT(floor.step(), ElementsAre(1, 16, 1));
  EXPECT_EQ(twin.cached_tokens, 64);
}

TEST(Scheduler, ALockstepJobIsExhaustedOnlyOnceItIsAlone) {
  Floor floor(2);
  Job& older = floor.add(5, 1);
  Job& beams = floor.add(5, 2);
  beams.lockstep = true;
  floor.step();
  for (int i = 0; i < 2; ++i) {
    const Track& first = beams.tracks[0];
    beams.tracks.push_back({first.tokens, first.logits_from, floor.cache.fork(first.table)});
  }
  EXPECT_THAT(floor.step(), ElementsAre(1, 0));
  EXPECT_EQ(floor.plan.exhausted, nullptr);
  floor.scheduler.remove(older);
  EXPECT_THAT(floor.step(), ElementsAre(0, 0));
  EXPECT_EQ(floor.plan.exhausted, &beams);
  floor.scheduler.remove(beams);
  EXPECT_EQ(floor.cache.memory().held(), 0);
}

}  // namespace
}  // namespace paceline
