// Nobody starves: small requests keep arriving behind a heavy load, and each is done within a
// bound, in steps, while the load still finishes.

#include "engine/rig.h"
#include "scheduler/scheduler.h"

namespace paceline::test {
namespace {

constexpr int kMostSteps = 12;

struct Sizes {
  int rows;
  int logit_rows;
  int max_seqs;
};
/// A CPU's with a small and a large vocabulary, and one in which streams could take every row.
constexpr Sizes kSizes[] = {{512, 256, 64}, {512, 64, 64}, {64, 64, 8}};

class Fairness : public testing::TestWithParam<Groups> {
 protected:
  /// Sends small requests one after another, at most `probes` of them, until the load has ended.
  void expect_nobody_starves(const std::vector<Request>& load, int pool_tokens, int probes = 1000) {
    std::vector<Result> alone;
    for (const auto [rows, logit_rows, max_seqs] : kSizes) {
      SCOPED_TRACE(testing::Message() << rows << " rows and " << logit_rows << " logit rows");
      Rig rig({.groups = GetParam(),
               .pool_tokens = pool_tokens,
               .rows = rows,
               .logit_rows = logit_rows,
               .context = 8192,
               .options = {.max_seqs = max_seqs}});
      std::vector<RequestHandle> handles;
      handles.reserve(load.size());
      for (const Request& request : load) handles.push_back(rig.engine.submit(request));
      const auto has_ended = [](const RequestHandle& handle) { return handle.wait_for({}); };
      rig.engine.step();
      int sent = 0;
      for (; sent < probes && !std::ranges::all_of(handles, has_ended); ++sent) {
        ASSERT_NO_FATAL_FAILURE(expect_served_soon(rig, sent));
      }
      EXPECT_GT(sent, 1);
      EXPECT_LT(sent, 1000) << "the load is starving";
      rig.drain();
      for (std::size_t i = 0; i < load.size(); ++i) {
        if (alone.size() == i) alone.push_back(run_alone(load[i]));
        expect_same(handles[i].result(), alone[i]);
      }
    }
  }

 private:
  void expect_served_soon(Rig& rig, int number) {
    const Request small = sampled(1 + number * 13 % 40, 4, 5000 + number);
    const RequestHandle handle = rig.engine.submit(small);
    for (int steps = 0; !handle.wait_for({}); ++steps) {
      ASSERT_LT(steps, kMostSteps) << "small request " << number;
      rig.engine.step();
    }
    expect_same(handle.result(), run_alone(small));
  }

  Result run_alone(const Request& request) { return solo_.run(request); }

  Rig solo_{{.groups = GetParam(),
             .pool_tokens = 1 << 14,
             .context = 8192,
             .options = {.prefix_cache = false}}};
};

const Groups kLayouts[] = {{{}},
                           {{.block_bytes = 8}, {CacheGroup::Kind::window, 1, 64}},
                           {{.block_bytes = 8}, {CacheGroup::Kind::state, 8}}};
constexpr const char* kLayoutNames[] = {"flat", "window", "state"};
INSTANTIATE_TEST_SUITE_P(Simulator, Fairness, testing::ValuesIn(kLayouts),
                         [](const auto& info) { return kLayoutNames[info.index]; });

TEST_P(Fairness, BehindALongPrompt) { expect_nobody_starves({sampled(6000, 2, 1)}, 1 << 13); }

TEST_P(Fairness, BehindManyChoices) {
  std::vector<Request> load = {sampled(10, 14, 1), sampled(10, 14, 2)};
  for (Request& request : load) {
    request.params.n = 128;
    request.params.temperature = 0;  // Cheaper to draw.
    request.params.logprobs.reset();
  }
  expect_nobody_starves(load, 1 << 15);
}

TEST_P(Fairness, BehindOneCallOfManyPrompts) {
  std::vector<Request> load;
  load.reserve(200);
  for (int i = 0; i < 200; ++i) {
    // The first fill every seat for longer than the bound, and all are as short as the small ones.
    load.push_back(sampled(8, i < 64 ? 16 : 2, i));
    load.back().call_id = 7;
  }
  expect_nobody_starves(load, 1 << 14);
}

TEST_P(Fairness, BehindAPromptThatWaitsForBlocks) {
  expect_nobody_starves({sampled(200, 160, 1), sampled(950, 2, 2)}, 1024, kMostPasses);
}

}  // namespace
}  // namespace paceline::test
