#include <cmath>
#include <limits>
#include <set>

#include "engine/rig.h"

namespace paceline::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// The text of each piece, when the request is read after every step.
std::vector<std::string> streamed(const Tokens& script, const SamplingParams& params) {
  Rig rig({.script = saying(script)});
  RequestHandle handle = rig.engine.submit(greedy(params));
  std::vector<std::string> texts;
  std::string joined;
  for (bool busy = true; busy;) {
    busy = rig.engine.step();
    texts.push_back(handle.read().value().text);
    joined += texts.back();
  }
  EXPECT_FALSE(handle.read());
  EXPECT_EQ(joined, handle.result().choices[0].text);
  return texts;
}

TEST(Streaming, PiecesHoldWholeCharacters) {
  EXPECT_THAT(streamed({0xF0, 0x9F, 0x98, 0x80}, {}), ElementsAre("", "", "", "😀", ""));
  EXPECT_THAT(streamed({0xF0, 0x9F}, {.max_tokens = 1}), ElementsAre("\uFFFD"));
  EXPECT_THAT(streamed({0xFF, 'a'}, {}), ElementsAre("\uFFFD", "a", ""));
}

TEST(Streaming, AStopStringNeitherLeaksNorSwallowsText) {
  EXPECT_THAT(streamed({'a', 'E', kND, 'b'}, {.stop = {"END"}}), ElementsAre("a", "", ""));
  EXPECT_THAT(streamed({'a', 'E'}, {.stop = {"END"}}), ElementsAre("a", "", "E"));
  EXPECT_THAT(streamed({'E', 'E', kND}, {.stop = {"END"}}), ElementsAre("", "E", ""));
  EXPECT_THAT(streamed({kQuestionLine, 'b'}, {.stop = {"\n"}}), ElementsAre("?"));
}

TEST(Logprobs, EveryTokenHasOneAndTheScoreIsTheirSum) {
  Rig rig({.script = saying({0xF0, 0x9F, 0x98, 0x80})});
  const Choice choice = rig.run(greedy({.logprobs = 3})).choices[0];
  EXPECT_EQ(choice.finish, FinishDetail::eos);
  ASSERT_EQ(choice.logprobs.size(), 5);
  EXPECT_EQ(choice.logprobs[4].chosen.token, kEos);
  EXPECT_EQ(choice.logprobs[4].top.size(), 3);
  expect_prefix(choice, choice);
  EXPECT_FALSE(rig.run(greedy()).choices[0].score);
}

TEST(Logprobs, ScoringAPromptEqualsGeneratingIt) {
  Rig rig({.rows = 16, .logit_rows = 5});
  const Result generated = rig.run(sampled(1, 99, 7));
  Tokens text = generated.prompt_token_ids;
  std::ranges::copy(generated.choices[0].token_ids, std::back_inserter(text));

  const Result scored =
      rig.run({.prompt = text, .params = {.max_tokens = 0, .prompt_logprobs = 2}});
  EXPECT_EQ(bits_of(scored.prompt_logprobs), bits_of(generated.choices[0].logprobs));
  EXPECT_EQ(scored.cached_tokens, 0);
  EXPECT_THAT(scored.choices[0].token_ids, testing::IsEmpty());
  EXPECT_EQ(scored.choices[0].finish, FinishDetail::max_tokens);
}

TEST(Seeds, AnUnseededNeighbourChangesNothingAndReportsItsOwn) {
  std::vector<Request> requests = {sampled(5, 30, 1), sampled(5, 30, 1)};
  requests[1].params.seed.reset();
  const std::vector<Result> results = Rig().run_all(requests);
  EXPECT_NE(results[0].choices[0].token_ids, results[1].choices[0].token_ids);
  EXPECT_LT(results[1].seed, std::uint64_t{1} << 53);
  requests[1].params.seed = results[1].seed;
  expect_solo(requests, results);
}

TEST(Choices, ShareOnePrefillAndDoNotDependOnTheirNumber) {
  Request request = sampled(100, 10, 3);
  const Result one = Rig().run(request);
  request.params.n = 3;
  const Result three = Rig().run(request);
  request.params.n = 5;
  Rig rig;
  const Result five = rig.run(request);

  EXPECT_EQ(rig.engine.stats().rows, 100 + 5 * 9);
  expect_same(five.choices[0], one.choices[0]);
  for (int i = 0; i < 3; ++i) expect_same(five.choices[i], three.choices[i]);
  EXPECT_NE(five.choices[3].token_ids, five.choices[4].token_ids);
}

/// The tokens that `batch` requests draw, when the first `tied` logits are equal and the best.
std::set<TokenId> drawn_among_ties(int tied, int top_k, TopKTies ties, int batch) {
  Rig rig({.script = [=](const Context&, std::span<float> x) { std::fill_n(x.begin(), tied, 3); },
           .vocabulary = tied + 1,
           .options = {.max_seqs = batch}});
  std::vector<Request> requests;
  requests.reserve(8);
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    requests.push_back({.prompt = Tokens{0},
                        .params = {.max_tokens = 50,
                                   .seed = seed,
                                   .top_k = top_k,
                                   .top_k_ties = ties,
                                   .ignore_eos = true}});
  }
  std::set<TokenId> drawn;
  for (const Result& result : rig.run_all(requests)) {
    drawn.insert(result.choices[0].token_ids.begin(), result.choices[0].token_ids.end());
  }
  return drawn;
}

TEST(TopK, KeepsEveryTieOrExactlyTheLowestIds) {
  for (const int batch : {1, 8}) {
    EXPECT_THAT(drawn_among_ties(3, 1, TopKTies::keep, batch), ElementsAre(0, 1, 2));
    EXPECT_THAT(drawn_among_ties(3, 2, TopKTies::keep, batch), ElementsAre(0, 1, 2));
    EXPECT_THAT(drawn_among_ties(3, 1, TopKTies::exact, batch), ElementsAre(0));
    EXPECT_THAT(drawn_among_ties(3, 2, TopKTies::exact, batch), ElementsAre(0, 1));
    EXPECT_GT(drawn_among_ties(5000, 40, TopKTies::keep, batch).size(), 350);
    EXPECT_EQ(*drawn_among_ties(5000, 40, TopKTies::exact, batch).rbegin(), 39);
  }
}

TEST(BadLogits, FailOnlyTheirOwnRequestWhichKeepsItsTokens) {
  const Script script = [](const Context& context, std::span<float> logits) {
    hashed_logits(context, logits);
    if (context.tokens.size() != 6) return;
    if (context.tokens[0] == kND) logits[7] = std::numeric_limits<float>::quiet_NaN();
    if (context.tokens[0] == kEos) std::ranges::fill(logits, -INFINITY);
  };
  const SamplingParams plain{.max_tokens = 20, .seed = 1, .ignore_eos = true};
  SamplingParams beams = plain;
  beams.num_beams = 3;
  const std::vector<Request> requests = {
      {.prompt = Tokens{kND}, .params = plain},
      {.prompt = Tokens{kEos}, .params = plain},
      {.prompt = Tokens{kND}, .params = beams},
      {.prompt = Tokens(9, kND), .params = {.max_tokens = 1, .prompt_logprobs = 0}},
      sampled(3, 20, 1)};
  for (const int steps : {1, 8}) {
    Rig rig({.script = script, .options = {.steps_per_schedule = steps}});
    const std::vector<Result> results = rig.run_all(requests);
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(results[i].choices[0].finish, FinishDetail::error);
      EXPECT_EQ(results[i].choices[0].token_ids.size(), i < 3 ? 5 : 0);
      EXPECT_THAT(results[i].error, HasSubstr("NaN"));
    }
    expect_same(results[4], Rig().run(requests[4]));
  }
}

TEST(DeviceErrors, EndTheRunningRequestsAndSpareTheWaiting) {
  const std::vector<Request> requests = {sampled(40, 30, 1), sampled(40, 30, 2)};
  const Choice whole = Rig().run(requests[0]).choices[0];
  for (const int steps : {1, 4}) {
    for (int failing_call = 1; failing_call < 16; ++failing_call) {
      Rig rig({.options = {.max_seqs = 1, .steps_per_schedule = steps}});
      int calls = 0;
      rig.model.before_call = [&] {
        if (++calls == failing_call) throw Error(ErrorKind::device, "device lost");
      };
      const std::vector<Result> results = rig.run_all(requests);
      EXPECT_EQ(results[0].choices[0].finish, FinishDetail::error);
      EXPECT_EQ(results[0].error, "device lost");
      expect_prefix(results[0].choices[0], whole);
      expect_solo({requests[1]}, {results[1]});
    }
  }
}

TEST(DeviceErrors, ADeadDeviceEndsEveryRequest) {
  Rig rig({.options = {.max_seqs = 2}});
  rig.model.before_call = [] { throw Error(ErrorKind::device, "device lost"); };
  for (const Result& result : rig.run_all(std::vector(7, sampled(3, 3, 1)))) {
    EXPECT_EQ(result.error, "device lost");
  }
}

TEST(Context, APromptIsNeverCut) {
  Rig rig({.context = 32});
  const Choice last = rig.run(sampled(31, 5, 1)).choices[0];
  EXPECT_EQ(last.token_ids.size(), 1);
  EXPECT_EQ(last.finish, FinishDetail::context_full);
  for (const int length : {32, 33}) {
    EXPECT_THAT([&] { rig.engine.submit(sampled(length, 5, 1)); },
                testing::ThrowsMessage<Error>(
                    AllOf(HasSubstr("maximum context length is 32 tokens"),
                          HasSubstr("the prompt has " + std::to_string(length)))));
  }
}

TEST(Prompts, AnEmptyOneStartsFromBos) {
  Rig rig;
  for (const Prompt& prompt : {Prompt(""), Prompt(Tokens{})}) {
    EXPECT_THAT(rig.run({prompt, {.max_tokens = 1}}).prompt_token_ids, ElementsAre(kBos));
  }
}

TEST(Prompts, BadBytesAndLongSaltsAreRefusedBeforeQueueing) {
  Rig rig;
  EXPECT_THROW(rig.engine.submit({.prompt = "a\xFF\xE2"}), Error);
  EXPECT_THROW(rig.engine.submit({.prompt = "a", .cache_salt = std::string(1025, 's')}), Error);
  EXPECT_FALSE(rig.engine.step());
}

TEST(Eos, EveryIdOfTheModelsStops) {
  for (const TokenId eos : {TokenId{'x'}, TokenId{'y'}, kEos}) {
    Rig rig(
        {.script = saying({'a', eos, 'b'}), .options = {.defaults = {.eos_tokens = {'x', 'y'}}}});
    const Choice choice = rig.run(greedy()).choices[0];
    EXPECT_THAT(choice.token_ids, ElementsAre('a', eos));
    EXPECT_EQ(choice.text, "a");
  }
}

TEST(MultiStep, ReadsBackOnceForEachPlan) {
  std::vector<Request> requests = {sampled(9, 64, 1), sampled(40, 64, 2), sampled(3, 21, 3)};
  requests[0].params.top_k = 5;  // The hashed logits tie at the border.
  Rig rig({.guesser = [](const SequenceView&) { return Tree{}; },
           .options = {.steps_per_schedule = 8}});
  expect_solo(requests, rig.run_all(requests));
  EXPECT_EQ(rig.engine.stats().steps, 64);
  EXPECT_EQ(rig.model.reads, 8);
}

TEST(MultiStep, DropsWhatRanPastAStop) {
  Rig rig({.script = saying({'a', 'b', 'c', 'd', 'e'}), .options = {.steps_per_schedule = 8}});
  const Choice choice = rig.run(greedy({.stop = {"bc"}})).choices[0];
  EXPECT_THAT(choice.token_ids, ElementsAre('a', 'b', 'c'));
  EXPECT_EQ(choice.text, "a");
  EXPECT_EQ(rig.engine.stats().generated_tokens, 3);
}

TEST(Streams, ALongPromptIsCutToTheirPace) {
  constexpr double kRowSeconds = 0.002;
  Rig rig({.rows = 512});
  std::size_t timed = 0;
  rig.model.before_call = [&] {
    for (; timed < rig.model.pass_rows.size(); ++timed) {
      rig.now += 0.01 + kRowSeconds * rig.model.pass_rows[timed];
    }
  };
  rig.run(sampled(1500, 20, 1));
  EXPECT_EQ(rig.model.pass_rows[1], 512) << "with no stream to hold up, steps are full";

  const RequestHandle stream = rig.engine.submit(sampled(1, 100, 2));
  rig.engine.step();
  const RequestHandle prompt = rig.engine.submit(sampled(1500, 1, 3));
  for (int step = 0; step < 5; ++step) {
    rig.engine.step();
    EXPECT_THAT(rig.model.pass_rows.back(), AllOf(testing::Gt(64), testing::Lt(0.3 / kRowSeconds)));
  }
}

}  // namespace
}  // namespace paceline::test
