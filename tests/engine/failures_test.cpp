// One request's trouble is its own. The simulator fails allocations too, in random workloads.

#include <cstdlib>
#include <new>
#include <stdexcept>

#include "draft/suffix_index.h"
#include "engine/rig.h"
#include "error_message.h"

[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  auto& state = paceline::test::allocations;
  if (state.watched) {
    const bool fails = state.keep_failing && state.has_failed();
    if (state.made++ == state.next_failure || fails) throw std::bad_alloc();
  }
  void* memory = std::malloc(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace paceline::test {
namespace {

using testing::HasSubstr;

/// Returns how many allocations the engine's steps made.
std::int64_t drain_failing(Rig& rig, std::int64_t failure) {
  allocations = {.next_failure = failure};
  const WatchAllocations watch(true);
  while (rig.engine.step()) {
  }
  return allocations.made;
}

TEST(FailedAllocations, EachInTurnEndsAtMostOneRequest) {
  std::vector<Request> requests = {sampled(34, 3, 1), sampled(35, 2, 1), sampled(3, 3, 2)};
  requests[1].params.n = 2;
  requests[2].params.num_beams = 2;
  requests[0].call_id = requests[1].call_id = 1;
  const Design design{.guesser =
                          [](const SequenceView&) {
                            return Tree{{1, -1}};
                          },
                      .logit_rows = 8};
  const std::vector<Result> whole = Rig(design).run_all(requests);

  std::vector<int> victims(requests.size());
  for (std::int64_t failure = 0;; ++failure) {
    SCOPED_TRACE("allocation " + std::to_string(failure));
    Rig rig(design);
    std::vector<RequestHandle> handles;
    handles.reserve(requests.size());
    for (const Request& request : requests) handles.push_back(rig.engine.submit(request));
    if (drain_failing(rig, failure) <= failure) break;

    int ended = 0;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Result& result = handles[i].result();
      if (result.error.empty()) {
        expect_same(result, whole[i]);
        continue;
      }
      ++ended;
      ++victims[i];
      EXPECT_THAT(result.error, HasSubstr("bad_alloc"));
      expect_prefix(result.choices[0], whole[i].choices[0]);
    }
    EXPECT_LE(ended, 1);
    EXPECT_EQ(rig.memory().held(), 0);
    ASSERT_FALSE(HasFailure());
  }
  EXPECT_THAT(victims, testing::Each(testing::Gt(5)));
}

TEST(FailedPass, EndsOnlyThoseThatWereInIt) {
  Rig rig({.rows = 64});
  const std::vector<Request> requests = {sampled(200, 2, 1), sampled(300, 2, 2)};
  const RequestHandle oldest = rig.engine.submit(requests[0]);
  const RequestHandle bystander = rig.engine.submit(requests[1]);
  const RequestHandle shortest = rig.engine.submit(sampled(20, 9, 3));
  rig.engine.step();
  rig.model.before_call = [] { throw std::runtime_error("a fault"); };
  rig.engine.step();
  rig.model.before_call = [] {};
  rig.drain();

  EXPECT_EQ(oldest.result().error, "a fault");
  EXPECT_EQ(shortest.result().error, "a fault");
  EXPECT_EQ(shortest.result().choices[0].token_ids.size(), 1);
  expect_solo({requests[1]}, {bystander.result()});
}

TEST(Predictions, AreIndexedOnceForAllChoicesAndPromptsBeforeAnyStep) {
  Request request = sampled(50, 2, 1);
  request.params.n = 128;
  request.prediction.assign(1 << 16, 'a');
  std::set<const SuffixIndex*> predictions;
  std::set<const SuffixIndex*> prompts;
  Rig rig({.guesser =
               [&](const SequenceView& view) {
                 predictions.insert(view.prediction);
                 prompts.insert(view.shared_prompt);
                 EXPECT_EQ(view.prediction->tokens().size(), request.prediction.size());
                 EXPECT_EQ(view.shared_prompt->tokens().size(), 50);
                 return Tree{};
               },
           .pool_tokens = 1 << 14});
  Request salted = request;
  salted.cache_salt = "salt";
  rig.run_all({request, request, salted});
  EXPECT_EQ(predictions.size(), 2) << "one for each salt";
  EXPECT_EQ(prompts.size(), 3);
}

// A copy of a sequence allocates each token's logprobs again, so whole copies would make this 16.
TEST(Beams, FourTimesTheLengthTakesFourTimesTheCopying) {
  for (const int groups : {1, 2}) {
    const auto allocations_for = [&](int tokens) {
      Request request = sampled(5, tokens, 1);
      request.params.num_beams = 4;
      request.params.num_beam_groups = groups;
      request.params.diversity_penalty = groups > 1 ? 1 : 0;
      Rig rig;
      const RequestHandle handle = rig.engine.submit(request);
      return drain_failing(rig, -1);
    };
    EXPECT_LT(allocations_for(400), 5 * allocations_for(100));
  }
}

TEST(HugePrompts, AreRefusedWithoutBeingCounted) {
  const std::string text(1 << 20, 'x');
  Rig rig;
  for (const Prompt& prompt : {Prompt(text), Prompt(Chat{.messages = {{"user", text}}})}) {
    EXPECT_THAT(error_message(ErrorKind::context_length_exceeded,
                              [&] { rig.engine.submit({.prompt = prompt}); }),
                HasSubstr("prompt is too long: this model's maximum context length is 2048 tokens, "
                          "but the prompt has more than"));
  }
  EXPECT_THAT([&] { rig.engine.submit({.prompt = text.substr(0, 5000)}); },
              testing::ThrowsMessage<Error>(HasSubstr("the prompt has 5000")));
}

}  // namespace
}  // namespace paceline::test
