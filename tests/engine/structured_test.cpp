#include "backend/mask_edits.h"
#include "engine/rig.h"
#include "error_message.h"

namespace paceline::test {
namespace {

Tokens bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

const Constraint kFlag = {Constraint::Kind::json_schema, R"({"type": "object", "required": ["ok"],
    "properties": {"ok": {"type": "boolean"}}})"};

TEST(Structured, StopsAsTheValueClosesEvenAtTheLimit) {
  const std::string value = R"({"ok": true})";
  const int length = static_cast<int>(value.size());
  for (const int limit : {length - 1, length, length + 5}) {
    Rig rig(
        {.script = saying(bytes_of(value + " and more")), .options = {.steps_per_schedule = 4}});
    const Choice choice = rig.run(greedy({.max_tokens = limit, .constraint = kFlag})).choices[0];
    EXPECT_EQ(choice.text, value.substr(0, limit));
    EXPECT_EQ(choice.finish, limit < length ? FinishDetail::max_tokens : FinishDetail::eos);
  }
}

TEST(Structured, EosEndsOnlyAValidOutput) {
  const Constraint digits = {Constraint::Kind::regex, "7{3,9}"};
  const Result result = Rig({.script = saying({'7'})}).run(greedy({.constraint = digits}));
  EXPECT_EQ(result.choices[0].token_ids, (Tokens{'7', '7', '7', kEos}));
}

TEST(Structured, IllegalAndOverlongDraftsChangeNothing) {
  const Request request = greedy({.constraint = kFlag, .logprobs = 2});
  for (const std::string wish : {R"({"ok": false}}}}})", R"({x"ok": true})", R"({"ok": 1})"}) {
    // The model and its drafter agree on text that the grammar does not allow.
    Tokens tokens = bytes_of(wish);
    tokens.insert(tokens.end(), 30, kEos);
    const Guesser guesser = [&](const SequenceView& sequence) {
      std::vector<DraftNode> chain(16);
      for (int i = 0; i < 16; ++i) chain[i] = {tokens[sequence.tokens.size() - 1 + i], i - 1};
      return chain;
    };
    const Result drafted = Rig({.script = saying(tokens), .guesser = guesser}).run(request);
    expect_solo({request}, {drafted}, saying(tokens));
    EXPECT_THAT(drafted.choices[0].text, testing::MatchesRegex(R"(\{"ok": ?(true|false)\})"));
    EXPECT_GT(drafted.accepted_draft_tokens, 0);
    EXPECT_GT(drafted.rejected_draft_tokens, 0);
  }
}

TEST(Structured, RefusesBeams) {
  const std::pair<SamplingParams, const char*> cases[] = {
      {{.constraint = kFlag, .num_beams = 2}, "num_beams above 1 cannot"},
      {{.num_beams = 2, .thinking_token_budget = 5}, "with thinking_token_budget"}};
  Rig rig;
  for (const auto& each : cases) {
    const auto submit = [&] { rig.engine.submit(greedy(each.first)); };
    EXPECT_THAT(error_message(ErrorKind::invalid_argument, submit),
                testing::HasSubstr(each.second));
  }
}

TEST(Structured, AMaskRestatedAsEditsDrawsTheSameTokens) {
  const auto backend = make_backend({.threads = 1});
  const auto logits = backend->make_rows(1, kVocabulary);
  const auto picks = backend->make_picks();
  std::vector<float> values;
  for (const TokenId byte : prompt_of(kVocabulary, 1)) values.push_back(byte / 100.F);
  backend->write_rows(*logits, values);
  const std::uint64_t mask[] = {0, ~0ULL, 0xF0F0, 1, 0x15};
  const LogitEdit edits[] = {{.token = 3, .bias = 50}, {.token = 260, .bias = 3}};
  std::vector<Draw> draws;
  draws.reserve(200);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    draws.push_back(
        {.edits = edits, .filter = {.temperature = 1}, .noise = {seed}, .allowed = mask});
  }
  const auto tokens_of = [&](std::span<const Draw> asked) {
    backend->draw(*logits, asked, *picks);
    Tokens tokens;
    for (const Pick& pick : backend->read(*picks)) tokens.push_back(pick.token);
    return tokens;
  };
  const Tokens masked = tokens_of(draws);
  for (const TokenId token : masked) EXPECT_TRUE(draws[0].allows(token)) << token;
  MaskEdits mask_edits;
  const std::span<const Draw> restated = mask_edits.restate(draws, kVocabulary);
  EXPECT_TRUE(restated[0].allowed.empty());
  EXPECT_EQ(tokens_of(restated), masked);
}

}  // namespace
}  // namespace paceline::test
