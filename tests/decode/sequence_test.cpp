#include "decode/sequence.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "text/text_codec.h"

namespace paceline {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

constexpr TokenId kEos = 258;

class Subject {
 public:
  explicit Subject(const SamplingParams& params, const std::vector<TokenId>& prompt = {'p'})
      : rules_(make_rules(params, prompt, {300, 1000, 1000, {.eos_tokens = {kEos}}})),
        sequence(rules_, codec().vocabulary(), prompt) {}

  /// Appends bytes until the sequence ends.
  Sequence& say(std::string_view text) {
    for (const char byte : text) {
      if (!sequence.finish()) sequence.append({.token = static_cast<unsigned char>(byte)});
    }
    return sequence;
  }

  std::vector<LogitEdit> edits() {
    const auto edits = sequence.next_draw(0).edits;
    return {edits.begin(), edits.end()};
  }

 private:
  static const TextCodec& codec() {
    static const TextCodec bytes = TextCodec::of_bytes();
    return bytes;
  }
  Rules rules_;

 public:
  Sequence sequence;
};

TEST(Penalties, RepetitionCountsThePromptAndTheOthersDoNot) {
  Subject subject({.repetition_penalty = 2,
                   .presence_penalty = 1,
                   .frequency_penalty = 0.25F,
                   .logit_bias = {{'a', 5}, {'z', -5}}});
  subject.say("aab");
  EXPECT_THAT(subject.edits(),
              ElementsAre(FieldsAre('a', 5, 1.5F, true), FieldsAre('b', 0, 1.25F, true),
                          FieldsAre('p', 0, 0, true), FieldsAre('z', -5, 0, false)));
  EXPECT_FALSE(subject.sequence.can_draw_ahead());
}

TEST(Penalties, ABanLastsOnlyWhileItsReasonDoes) {
  const auto banned = [](TokenId token) { return FieldsAre(token, 0, INFINITY, false); };
  Subject ngrams({.no_repeat_ngram_size = 2}, {'a', 'b', 'a', 'c', 'a'});
  EXPECT_THAT(ngrams.edits(), ElementsAre(banned('b'), banned('c')));
  ngrams.say("d");
  EXPECT_THAT(ngrams.edits(), ElementsAre());

  Subject minimum({.min_tokens = 2, .stop_token_ids = {'s', kEos}});
  EXPECT_FALSE(minimum.say("a").can_draw_ahead());
  EXPECT_THAT(minimum.edits(), ElementsAre(banned('s'), banned(kEos)));
  EXPECT_TRUE(minimum.say("a").can_draw_ahead());
  EXPECT_THAT(minimum.edits(), ElementsAre());
}

TEST(Stops, ATokenIsLeftOutOfTheTextUnlessAskedFor) {
  EXPECT_EQ(Subject({.stop_token_ids = {'b'}}).say("abc").settled_text(), "a");
  Subject kept({.stop_token_ids = {'b'}, .include_stop_str_in_output = true});
  EXPECT_EQ(kept.say("abc").settled_text(), "ab");
  EXPECT_EQ(kept.sequence.finish(), FinishDetail::stop_token);
}

TEST(Stops, AStopWinsOverTheLimitAndWaitsForTheMinimum) {
  EXPECT_EQ(Subject({.max_tokens = 2, .stop = {"b"}}).say("ab").finish(),
            FinishDetail::stop_string);
  EXPECT_EQ(Subject({.min_tokens = 2, .stop = {"b"}}).say("abcbd").settled_text(), "abc");
}

TEST(Stops, AgreeWithSearchingTheWholeText) {
  std::mt19937 random(1);
  const auto word = [&](std::size_t length) {
    std::string text;
    while (length-- > 0) text += random() % 3 == 0 ? "é" : "a";
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const SamplingParams params{.stop = {word(2 + random() % 4), word(3 + random() % 4)},
                                .include_stop_str_in_output = round % 2 == 0};
    const std::string text = word(12);
    std::string wanted = text;
    for (std::size_t end = text.size(); end > 0; --end) {
      std::size_t longest = 0;
      for (const std::string& stop : params.stop) {
        if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
      }
      if (longest > 0)
        wanted = text.substr(0, params.include_stop_str_in_output ? end : end - longest);
    }

    Subject subject(params);
    for (const char byte : text) {
      ASSERT_THAT(wanted, testing::StartsWith(std::string(subject.say({&byte, 1}).settled_text())));
    }
    subject.sequence.end(FinishDetail::cancelled);
    ASSERT_EQ(subject.sequence.settled_text(), wanted);
  }
}

}  // namespace
}  // namespace paceline
