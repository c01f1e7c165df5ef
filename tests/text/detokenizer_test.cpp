#include "text/detokenizer.h"

#include <gtest/gtest.h>

#include <random>

#include "support/unicode.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

using Pieces = std::vector<std::string>;

/// What each token gives, then what the end of the stream gives.
Pieces stream(const Vocabulary& vocabulary, const std::vector<TokenId>& tokens,
              const std::vector<TokenId>& prompt = {}) {
  Detokenizer detokenizer(vocabulary, prompt);
  Pieces pieces;
  for (const TokenId token : tokens) detokenizer.push(token, pieces.emplace_back());
  detokenizer.flush(pieces.emplace_back());
  return pieces;
}

Pieces stream_bytes(const std::vector<TokenId>& tokens) {
  return stream(TextCodec::of_bytes().vocabulary(), tokens);
}

TEST(Detokenizer, HoldsBackHalfACharacter) {
  EXPECT_EQ(stream_bytes({'a', 0xF0, 0x9F, 0x98, 0x80}), (Pieces{"a", "", "", "", "😀", ""}));
}

TEST(Detokenizer, ReplacesUnfinishedAndInvalidBytes) {
  EXPECT_EQ(stream_bytes({0xF0, 0x9F}), (Pieces{"", "", "\uFFFD"}));
  EXPECT_EQ(stream_bytes({0xFF, 'a'}), (Pieces{"\uFFFD", "a", ""}));
  EXPECT_EQ(stream_bytes({0xE2, 0x82, 'a'}), (Pieces{"", "", "\uFFFDa", ""}));
  EXPECT_EQ(stream_bytes({0xED, 0xA0}), (Pieces{"", "\uFFFD\uFFFD", ""})) << "a surrogate";
  EXPECT_EQ(stream_bytes({0xC0, 0x80}), (Pieces{"\uFFFD", "\uFFFD", ""})) << "an overlong form";
}

TEST(Detokenizer, SkipsSpecialTokensAndIdsPastTheVocabulary) {
  EXPECT_EQ(stream_bytes({'a', 258, 9999, -1, 'b'}), (Pieces{"a", "", "", "", "b", ""}));
}

TEST(Detokenizer, DropsSentencePiecesSpaceOnlyWhereATextStarts) {
  Vocabulary vocabulary(/*pads_with_space=*/true);
  const TokenId bos = vocabulary.add("<s>", TokenKind::special);
  std::vector<TokenId> tokens;
  for (const char* bytes : {" a", " b", "\xE2", "\x82", "\xAC"}) {
    tokens.push_back(vocabulary.add(bytes, TokenKind::normal));
  }
  EXPECT_EQ(stream(vocabulary, tokens), (Pieces{"a", " b", "", "", "€", ""}));
  EXPECT_EQ(vocabulary.decode(tokens), "a b€");
  EXPECT_EQ(stream(vocabulary, tokens, {bos})[0], "a");
  EXPECT_EQ(stream(vocabulary, tokens, {bos, tokens[1]})[0], " a");
}

TEST(Detokenizer, GivesValidPiecesThatDoNotDependOnTheCuts) {
  std::mt19937 random(1);
  const std::string_view alphabet = "a\x80\x90\x9F\xA0\xBF\xC2\xE0\xED\xF0\xF4\xFF";
  for (int round = 0; round < 2000; ++round) {
    Vocabulary vocabulary;
    std::vector<TokenId> tokens;
    std::string all;
    while (all.size() < 12) {
      std::string bytes(1 + random() % 3, '\0');
      for (char& byte : bytes) byte = alphabet[random() % alphabet.size()];
      tokens.push_back(vocabulary.add(bytes, TokenKind::normal));
      all += bytes;
    }
    std::string joined;
    for (const std::string& piece : stream(vocabulary, tokens)) {
      ASSERT_EQ(find_invalid_utf8(piece), std::nullopt);
      joined += piece;
    }
    const TokenId whole = vocabulary.add(all, TokenKind::normal);
    ASSERT_EQ(joined, vocabulary.decode({&whole, 1}));
  }
}

TEST(Vocabulary, FindsTheFirstDifferenceAndIgnoresPadding) {
  const auto difference = [](const Pieces& a, const Pieces& b) {
    return first_difference(TextCodec::of_bytes(a).vocabulary(),
                            TextCodec::of_bytes(b).vocabulary());
  };
  EXPECT_EQ(difference({"xx"}, {"xx", "yy"}), std::nullopt);
  EXPECT_EQ(difference({"xx", "zz"}, {"xx", "yy"}), 260);
}

}  // namespace
}  // namespace paceline
