#include <stdexcept>

#include "engine/rig.h"

namespace paceline::test {
namespace {

Guesser always(const Tokens& tokens) {
  return [=](const SequenceView&) { return chain_of(tokens); };
}

/// Guesses up to `depth` tokens of what the request will say.
Guesser knowing(const Request& request, std::size_t depth) {
  return [depth, truth = Rig().run(request).choices[0].token_ids](const SequenceView& view) {
    const auto rest = std::span(truth).subspan(view.noise.position);
    return chain_of(rest.first(std::min(depth, rest.size())));
  };
}

TEST(Speculation, APerfectChainSavesStepsAndKeepsEveryLogprob) {
  const Request request = sampled(20, 72, 1);
  for (const int depth : {1, 2, 5, 8}) {
    Rig rig({.guesser = knowing(request, depth)});
    const Result result = rig.run(request);
    expect_solo({request}, {result});
    const EngineStats stats = rig.engine.stats();
    EXPECT_EQ(stats.steps, 72 / (depth + 1));
    EXPECT_EQ(stats.rows, 20 + 71) << "an accepted guess is not computed again";
    EXPECT_EQ(result.accepted_draft_tokens, 72 - stats.steps);
    EXPECT_EQ(result.rejected_draft_tokens, 0);
  }
}

TEST(Speculation, TheWalkFindsTheRightBranchOfATree) {
  const Request request = sampled(20, 60, 1);
  Rig rig({.guesser = [right = knowing(request, 2)](const SequenceView& view) {
    const Tree path = right(view);
    const auto wrong = [&](int depth) { return (path.at(depth).token + 1) % kVocabulary; };
    return Tree{
        {wrong(0), -1}, {path[1].token, 0}, {path[0].token, -1}, {wrong(1), 2}, {path[1].token, 2}};
  }});
  const Result result = rig.run(request);
  expect_solo({request}, {result});
  EXPECT_EQ(result.accepted_draft_tokens, 40);
  EXPECT_EQ(result.rejected_draft_tokens, 60);
}

TEST(Speculation, AnAcceptedRunStopsAtEosAndAtTheLimit) {
  const Tokens script = {'a', kEos, 'b', 'c'};
  Rig rig({.script = saying(script), .guesser = always(script)});
  const Choice stopped = rig.run(greedy({.max_tokens = 3})).choices[0];
  EXPECT_EQ(stopped.token_ids, (Tokens{'a', kEos}));
  EXPECT_EQ(stopped.finish, FinishDetail::eos);
  const Choice limited = rig.run(greedy({.max_tokens = 1})).choices[0];
  EXPECT_EQ(limited.text, "a");
  EXPECT_EQ(limited.finish, FinishDetail::max_tokens);
  EXPECT_EQ(rig.engine.stats().generated_tokens, 3);
}

TEST(Speculation, ARejectedEosEndsNothing) {
  Rig rig({.script = saying({'a', 'b', 'c'}), .guesser = always({kEos})});
  EXPECT_EQ(rig.run(greedy()).choices[0].text, "abc");
}

TEST(Speculation, PenaltiesAndTheMinimumSeeEachAcceptedToken) {
  const Script script = [](const Context&, std::span<float> logits) {
    logits['a'] = 8;
    logits['b'] = 3;
    logits[kEos] = 2;
  };
  Rig rig({.script = script, .guesser = always({'a', 'a', 'a', 'a'})});
  EXPECT_EQ(rig.run(greedy({.frequency_penalty = 2})).choices[0].text, "aaaba");

  Rig eager({.script = saying({}), .guesser = always({0, 0, 0, kEos})});
  EXPECT_EQ(eager.run(greedy({.min_tokens = 6})).choices[0].token_ids,
            (Tokens{0, 0, 0, 0, 0, 0, kEos}));
}

TEST(Speculation, GuessesStopAtTheContext) {
  const Request request = sampled(30, 100, 1);
  const Choice choice =
      Rig({.guesser = knowing(request, 5), .context = 64}).run(request).choices[0];
  EXPECT_EQ(choice.token_ids.size(), 34);
  EXPECT_EQ(choice.finish, FinishDetail::context_full);
}

TEST(Speculation, RowsAreRaggedAndOnlyThoseWhoWantThemAreShown) {
  std::vector<Request> requests;
  requests.reserve(16);
  for (int i = 0; i < 16; ++i) requests.push_back(sampled(i == 15 ? 600 : 1, 9 + i, i));
  requests[1].params.draft_tokens = 7;
  requests[2].params.draft_tokens = 0;
  requests[3].params.num_beams = 2;
  std::map<std::uint64_t, Guesser> guessers;
  for (const int i : {1, 4}) guessers[i] = knowing(requests[i], i == 1 ? 7 : 1);

  Rig rig({.guesser = [&](const SequenceView& view) {
    EXPECT_THAT(view.noise.seed, testing::Not(testing::AnyOf(2, 3)));
    EXPECT_EQ(view.fixed_nodes, view.noise.seed == 1 ? 7 : kEveryGuess);
    return guessers.contains(view.noise.seed) ? guessers[view.noise.seed](view) : Tree{};
  }});
  const std::vector<Result> results = rig.run_all(requests);
  expect_solo(requests, results);
  EXPECT_GT(results[1].accepted_draft_tokens, 5);
  EXPECT_EQ(rig.engine.stats().rows, 600 + 23 + (9 + 23) * 15 / 2 + 11);
  EXPECT_EQ(rig.drafter().released.size(), 14);
}

TEST(Speculation, GuessesPreemptNobody) {
  const std::vector<Request> requests = {sampled(30, 8, 0), sampled(20, 2, 1)};
  const Guesser first = knowing(requests[0], 6);
  Rig rig({.guesser = [&](const SequenceView& v) { return v.noise.seed == 0 ? first(v) : Tree{}; },
           .pool_tokens = 64});
  const RequestHandle older = rig.engine.submit(requests[0]);
  const RequestHandle newer = rig.engine.submit(requests[1]);
  rig.engine.step();
  EXPECT_EQ(rig.engine.stats().accepted_tokens, 6);
  EXPECT_EQ(rig.engine.stats().preemptions, 0);
  rig.drain();
  expect_solo(requests, {older.result(), newer.result()});
}

TEST(Speculation, ABrokenDrafterStopsDraftingAndNothingElse) {
  std::string log;
  Rig rig({.guesser = [](const SequenceView&) -> Tree { throw std::runtime_error("no memory"); },
           .options = {.log = [&](std::string_view line) { log += line; }}});
  expect_solo({sampled(5, 9, 1)}, {rig.run(sampled(5, 9, 1))});
  EXPECT_EQ(log, "drafting has stopped: no memory");
}

}  // namespace
}  // namespace paceline::test
