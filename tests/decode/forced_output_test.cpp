// Sequences under a constraint or a thinking budget.

#include <gmock/gmock.h>

#include "decode/sequence.h"
#include "grammar/constraints.h"

namespace paceline::test {
namespace {

constexpr TokenId kCallToken = kEndToken + 1;

/// A model that writes what it wants to wherever the mask lets it, and else the first token
/// allowed.
class Writer {
 public:
  explicit Writer(const SamplingParams& params, std::string_view prompt = "p",
                  const std::string& prefill = "")
      : rules_(rules_of(params, prefill)),
        sequence(rules_, vocabulary(), {prompt.begin(), prompt.end()}) {}

  /// Stops when the sequence ends, and returns its output with special tokens spelled out.
  std::string write(std::string_view wanted) {
    while (!wanted.empty() && !sequence.finish()) {
      TokenId token = wanted.starts_with("<end>")    ? kEndToken
                      : wanted.starts_with("<call>") ? kCallToken
                      : wanted.starts_with("é.!")    ? kCallToken + 1
                                                     : static_cast<unsigned char>(wanted[0]);
      const Draw draw = sequence.next_draw(0);
      const auto is_allowed = [&](TokenId id) {
        return draw.allows(id) && std::ranges::none_of(draw.edits, [&](const LogitEdit& edit) {
                 return edit.token == id && std::isinf(edit.penalty);
               });
      };
      if (is_allowed(token)) {
        wanted.remove_prefix(vocabulary().bytes(token).size());
      } else {
        for (token = 0; token < vocabulary().size() && !is_allowed(token);) ++token;
      }
      sequence.append({.failed = token == vocabulary().size(), .token = token});
    }
    return vocabulary().decode(sequence.output());
  }

  std::pair<std::string, std::optional<FinishDetail>> outcome(std::string_view wanted) {
    write(wanted);
    return {std::string(sequence.settled_text()), sequence.finish()};
  }

 private:
  static const Vocabulary& vocabulary() {
    static const Vocabulary words = bytes_and({"é.!"});
    return words;
  }
  static Rules rules_of(const SamplingParams& params, const std::string& prefill) {
    static grammar::Compiler compiler(vocabulary(), vocabulary().size(), {kEndToken});
    const std::vector<TokenId> prompt = {'p'};
    Rules rules =
        make_rules(params, prompt, {vocabulary().size(), 99, 99, {.eos_tokens = {kEndToken}}});
    if (params.constraint) rules.grammar = compiler.compile(*params.constraint);
    rules.prefill = prefill;
    return rules;
  }
  Rules rules_;

 public:
  Sequence sequence;
};

auto ends(const std::string& text, FinishDetail why) { return testing::Pair(text, why); }

TEST(StopsBesideAConstraint, CountOnlyWhereTheOutputLeftIsWhole) {
  const Constraint string = schema(R"({"type": "string"})");
  EXPECT_THAT(Writer({.stop = {"b", "\""}, .stop_token_ids = {'c'}, .constraint = string})
                  .outcome(R"("abc")"),
              ends(R"("abc")", FinishDetail::eos));
  const Constraint words = regex("(a.é[.]?)+!?");
  EXPECT_THAT(Writer({.stop = {"."}, .constraint = words}).outcome("a.é.!"),
              ends("a.é", FinishDetail::stop_string));
  EXPECT_THAT(Writer({.stop = {"é"}, .include_stop_str_in_output = true, .constraint = words})
                  .outcome("aéé.!"),
              ends("aéé", FinishDetail::stop_string));
  EXPECT_THAT(Writer({.stop_token_ids = {'a'}, .constraint = words}).outcome("aaéa"),
              ends("aaé", FinishDetail::stop_token));
}

TEST(StopsBesideAConstraint, EndFreeTextButNotACall) {
  const SamplingParams params{.stop = {"x"}, .constraint = tag(R"({"type": "triggered_tags",
      "triggers": ["<call>"], "tags": [{"begin": "<call>", "content": {"type": "any_text"},
      "end": ";"}]})")};
  EXPECT_THAT(Writer(params).outcome("a<call>x;bx"), ends("ax;b", FinishDetail::stop_string));
  EXPECT_THAT(Writer(params).outcome("a\xC3x"), ends("a\uFFFD", FinishDetail::stop_string));
}

TEST(StopsBesideAConstraint, AnEosThatTheFormSpellsEndsOnlyAWholeOutput) {
  Writer writer(
      {.min_tokens = 9, .constraint = tag(R"({"type": "const_string", "value": "a<end>b<end>"})")});
  EXPECT_THAT(writer.outcome("a<end>b<end>"), ends("ab", FinishDetail::eos));
}

TEST(Prefill, IsWhereTheConstraintGoesOnFrom) {
  const SamplingParams params{.constraint = schema(R"({"type": "object", "required": ["a", "b"],
      "properties": {"a": {"enum": ["x y"]}, "b": {"type": "integer"}}})")};
  EXPECT_EQ(Writer(params, "p", "{\n  \"a\": \"x").write("1}"), R"( y", "b":1})");
  EXPECT_EQ(Writer(params, "p", R"({"a": "x y", "b": 1 })").write("more"), "<end>");
  for (const char* prefill : {"Sure", R"({"a": "x  )", R"({"a": "x y", "b": 1 )"}) {
    EXPECT_THAT(error_message(ErrorKind::invalid_argument, [&] { Writer(params, "p", prefill); }),
                testing::HasSubstr("continue_final_message"));
  }
}

TEST(ThinkingBudgets, CloseTheFirstThinkingAfterExactlyThatManyTokens) {
  const auto written = [](int budget, std::string_view wanted, std::string_view prompt = "p") {
    return Writer({.thinking_token_budget = budget}, prompt).write(wanted);
  };
  EXPECT_EQ(written(2, "\n<think>abcd"), "\n<think>ab</think>cd");
  EXPECT_EQ(written(0, "<think>ab"), "<think></think>ab");
  EXPECT_EQ(written(2, "abcd", "<think>\n"), "ab</think>cd");
  EXPECT_EQ(written(3, "<think>a</b"), "<think>a</think>b");
  EXPECT_EQ(written(9, "<think>a</think><think>0123456789"), "<think>a</think><think>0123456789");
  EXPECT_EQ(written(1, "Say <think>abc"), "Say <think>abc");
}

TEST(ThinkingBudgets, OverruleBansOfferDraftsAndThenLetGo) {
  Writer writer({.thinking_token_budget = 1, .thinking = {"", "<call>ab", true}});
  EXPECT_FALSE(writer.sequence.can_draw_ahead());
  writer.write("x");
  EXPECT_THAT(writer.sequence.forced(), testing::ElementsAre(kCallToken, 'a', 'b'));
  EXPECT_EQ(writer.write("y"), "x<call>aby");
  EXPECT_TRUE(writer.sequence.can_draw_ahead());
  EXPECT_EQ(
      Writer({.no_repeat_ngram_size = 1, .thinking_token_budget = 1, .thinking = {"", "a", true}},
             "a")
          .write("xy"),
      "xay");
}

TEST(ThinkingBudgets, WaitForTheConstraintWhichHoldsTheAnswer) {
  SamplingParams params{.constraint = tag(R"({"type": "sequence", "elements": [
      {"type": "tag", "begin": "abc", "content": {"type": "any_text"}, "end": "<call>"},
      {"type": "json_schema", "json_schema": {"type": "null"}}]})"),
                        .thinking_token_budget = 1,
                        .thinking = {"", "<call>", true}};
  EXPECT_EQ(Writer(params).write("abcd"), "abc<call>null");
  params.constraint = regex(".*");
  params.thinking.close = "!";
  EXPECT_EQ(Writer(params).write("abcd"), "abcd");
}

TEST(ThinkingBudgets, NeedMarkersAndNoBeams) {
  const auto complaint = [](const SamplingParams& params) {
    return error_message(ErrorKind::invalid_argument, [&] { Writer{params}; });
  };
  using testing::HasSubstr;
  EXPECT_THAT(complaint({.thinking_token_budget = -1}), HasSubstr("thinking_token_budget must"));
  EXPECT_THAT(complaint({.thinking_token_budget = 1, .thinking = {"a", ""}}),
              HasSubstr("thinking.close"));
  EXPECT_THAT(complaint({.num_beams = 2, .thinking_token_budget = 1}), HasSubstr("num_beams"));
}

}  // namespace
}  // namespace paceline::test
