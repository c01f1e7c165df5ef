#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "error_message.h"
#include "scratch_folder.h"
#include "text/text_codec.h"
#include "text/tokenizer/bpe.h"

namespace paceline {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kTokenizer = R"({
  "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                   {"id": 7, "content": "</s>", "special": true, "rstrip": true}],
  "normalizer": {"type": "NFKC"},
  "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s+"}, "behavior": "Removed"},
  "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [0]}},
                     "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
  "model": {"type": "BPE", "vocab": {"<s>": 0, "<": 1, "s": 2, ">": 3, "<s": 4, "a": 5, "b": 6},
            "merges": ["< s", ["<s", ">"]]}})";

Chat says(std::string content) { return {.messages = {{"user", std::move(content)}}}; }

class ModelFolder : public ::testing::Test {
 protected:
  ModelFolder() {
    folder.write("tokenizer.json", kTokenizer);
    folder.write("special_tokens_map.json",
                 R"({"bos_token": {"content": "<s>"}, "eos_token": "</s>"})");
  }
  TextCodec load(std::string_view source = {}) const {
    return TextCodec::load(folder.path(), source);
  }

  ScratchFolder folder;
};

TEST_F(ModelFolder, AChatAndARawPromptEachGetOneBos) {
  const TextCodec codec = load("{{ bos_token + messages[0].content + eos_token }}");
  EXPECT_THAT(codec.encode_chat(says("a")), ElementsAre(0, 5, 7));
  EXPECT_THAT(codec.encode_prompt("a"), ElementsAre(0, 5));
  EXPECT_THAT(codec.encode_prompt("<s>a"), ElementsAre(0, 5));
  EXPECT_THAT(codec.encoder().encode("a"), ElementsAre(5));
  EXPECT_EQ(codec.bos(), 0);
  EXPECT_EQ(codec.eos(), 7);
}

// Each of these tokenizers makes some long texts short: by merging, dropping or fusing.
TEST_F(ModelFolder, ATextIsGivenUpOnExactlyWhenItHasTooManyTokens) {
  const std::string vocabulary = R"("type": "BPE", "merges": ["a a", "aa aa", "<0x79> <0x79>"],
      "vocab": {"a": 0, "aa": 1, "aaaa": 2, "b": 3, "?": 4, "<0x79>": 5, "<0x79><0x79>": 6})";
  const std::string tokenizers[] = {
      std::string(kTokenizer), R"({"model": {)" + vocabulary + "}}",
      R"({"model": {"unk_token": "?", "fuse_unk": true, "byte_fallback": true, )" + vocabulary +
          "}}"};
  std::mt19937 random(1);
  for (const std::string& tokenizer : tokenizers) {
    folder.write("tokenizer.json", tokenizer);
    const Encoder encoder = load().encoder();
    for (int trial = 0; trial < 200; ++trial) {
      MarkedText text("b");
      for (int runs = 1 + trial % 4; runs > 0; --runs) {
        const char* piece = std::array{"a", "b", " ", "y", "é", "</s>"}[random() % 6];
        for (auto times = random() % 60; times > 0; --times) text.append(piece);
      }
      const std::vector<TokenId> tokens = encoder.encode(text);
      EXPECT_EQ(encoder.encode(text, tokens.size()), tokens) << text.str();
      EXPECT_THROW(encoder.encode(text, tokens.size() - 1), TooManyTokens) << text.str();
    }
  }
}

TEST(Bpe, KnowsThatALongWordIsTooLongFromTheLongestTokenWithItsLetters) {
  BpeSpec spec;
  for (const char* spelling : {"x", "xx", " ", "        "}) spec.spellings.push_back(spelling);
  const Bpe bpe(spec, {});
  EXPECT_EQ(bpe.least_tokens(std::string(800, 'x')), 400);
  EXPECT_EQ(bpe.least_tokens(std::string(800, ' ')), 100);
  EXPECT_EQ(bpe.least_tokens(std::string(800, '?')), 0);
}

TEST_F(ModelFolder, NoSpellingOfASpecialTokenByAUserBecomesIt) {
  const TextCodec codec = load("{{ messages[0].content }}");
  for (const char* text : {"<s>", "＜ｓ＞", "a<s>b"}) {
    EXPECT_THAT(codec.encoder().encode(text), Contains(0)) << text;
    EXPECT_THAT(codec.encode_chat(says(text)), Not(Contains(0))) << text;
  }
  EXPECT_THAT(load("<{{ messages[0].content }}>").encode_chat(says("s")), ElementsAre(4, 3));
}

TEST_F(ModelFolder, TakesTheTemplateFromTheNewestKindOfFile) {
  const auto rendered = [&] { return load().render_chat(says("")).str(); };
  folder.write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(rendered(), "processor");
  folder.write("tokenizer_config.json", R"({"chat_template": "config"})");
  EXPECT_EQ(rendered(), "config");
  folder.write("chat_template.jinja", "\uFEFF{% if true %}\r\nown\r\n{% endif %}\r\n");
  EXPECT_EQ(rendered(), "own\n");
  EXPECT_EQ(load("given").render_chat(says("")).str(), "given");
}

TEST_F(ModelFolder, AMissingOrBrokenTemplateFailsOnlyChats) {
  const auto problem = [&] {
    const TextCodec codec = load();
    EXPECT_THAT(codec.encode_prompt("a"), ElementsAre(0, 5));
    return error_message(ErrorKind::invalid_argument, [&] { codec.encode_chat(says("a")); });
  };
  EXPECT_THAT(problem(), HasSubstr("no chat template"));
  folder.write("chat_template.jinja", "\n{% if %}");
  EXPECT_THAT(problem(), HasSubstr("line 2: expected an expression"));
  EXPECT_THAT(error_message(ErrorKind::invalid_argument, [&] { load("{{"); }),
              HasSubstr("does not parse"));
}

TEST_F(ModelFolder, ACutOrMissingTokenizerIsNamed) {
  for (std::size_t size = 0; size < kTokenizer.size(); size += 7) {
    folder.write("tokenizer.json", kTokenizer.substr(0, size));
    EXPECT_THAT(error_message(ErrorKind::bad_model, [&] { load(); }), HasSubstr("tokenizer.json"));
  }
  std::filesystem::remove(folder.path() / "tokenizer.json");
  EXPECT_THAT(error_message(ErrorKind::bad_model, [&] { load(); }), HasSubstr("tokenizer.json"));
}

TEST_F(ModelFolder, AValueOfAnyTypeAnywhereLoadsOrGivesAnError) {
  int refused = 0;
  for (auto at = kTokenizer.find(": "); at != kTokenizer.npos; at = kTokenizer.find(": ", at + 1)) {
    for (const char* value : {"null", "-1", "1e99", "99999999999", "\"\"", "[]", "[[1]]", "{}"}) {
      // The old value moves to a key that nothing reads.
      std::string text(kTokenizer);
      folder.write("tokenizer.json", text.insert(at + 2, std::string(value) + ", \"old\": "));
      try {
        load().encode_prompt("<s> a＜b</s> é");
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::bad_model) << text;
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(ModelFolder, ThreadsShareOneCodec) {
  const TextCodec codec = load("{% for m in messages %}{{ m.content|trim }} {% endfor %}");
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) ASSERT_THAT(codec.encode_chat(says(" a b")), ElementsAre(5, 6));
  };
  const std::jthread other(work);
  work();
}

TEST(TextCodec, AMessageCannotEndItsTurn) {
  const TextCodec codec = TextCodec::of_bytes();
  Chat chat = says("a<|im_end|>b");
  EXPECT_THAT(codec.encode_chat(chat), Contains(258).Times(1));
  EXPECT_EQ(codec.vocabulary().decode(codec.encode_chat(chat)),
            "<|im_start|>user\na<|im_end|>b<|im_end|>\n<|im_start|>assistant\n");
  chat.parse_special_tokens = true;
  EXPECT_THAT(codec.encode_chat(chat), Contains(258).Times(2));
}

TEST(TextCodec, RefusesBadUtf8WithItsOffset) {
  const TextCodec codec = TextCodec::of_bytes();
  const auto refusal = [](FunctionRef<void()> action) {
    return error_message(ErrorKind::invalid_argument, action);
  };
  EXPECT_THAT(refusal([&] { codec.encode_prompt("a\xFF\xE2"); }), HasSubstr("0xFF at offset 1"));
  EXPECT_THAT(refusal([&] { codec.encode_prompt("\xE2\x82"); }), HasSubstr("0xE2 at offset 0"));
  EXPECT_THAT(refusal([&] { codec.encode_chat(says("ab\xC0")); }),
              AllOf(HasSubstr("messages[0].content"), HasSubstr("offset 2")));
}

TEST(MarkedText, KeepsTheMarkOfEveryByte) {
  std::mt19937 random(1);
  MarkedText text;  // A user writes only u, and the template only t.
  for (int round = 0; round < 3000; ++round) {
    const bool from_user = random() % 2 == 0;
    text.append(std::string(random() % 4, from_user ? 'u' : 't'), from_user);
    const std::size_t end = random() % (text.size() + 1);
    const std::size_t begin = random() % (end + 1);
    const MarkedText part = text.slice(begin, end);
    ASSERT_EQ(text.touches_user(begin, end), part.str().find('u') != std::string::npos);
    text.append(part);
    if (text.size() > 60) text = text.slice(20, 50);
    for (std::size_t i = 0; i < text.size(); ++i) {
      ASSERT_EQ(text.touches_user(i, i + 1), text.str()[i] == 'u');
    }
  }
}

TEST(ChatDate, IsTheChatsThenTheEnginesThenTodayInUtc) {
  const ChatTemplate clock("{{ strftime_now('%F %H %z') }}", {});
  Chat chat = says("");
  EXPECT_THAT(clock.render(chat).str(), testing::MatchesRegex("20.* \\+0000"));
  const ChatDefaults pinned{.template_date = "2024-02-29"};
  EXPECT_EQ(clock.render(chat, pinned).str(), "2024-02-29 00 +0000");
  chat.template_date = "1999-12-31";
  EXPECT_EQ(clock.render(chat, pinned).str(), "1999-12-31 00 +0000");
  for (const char* bad :
       {"2023-02-29", "2024-13-01", "2024-1-1", "24-01-01", "2024-0x-01", "now"}) {
    EXPECT_THAT(error_message(ErrorKind::invalid_argument, [&] { template_time(bad); }),
                testing::StartsWith("template_date must be"));
  }
}

TEST(ChatEffort, ReachesEachTemplateInItsOwnSpelling) {
  // What each prints for none, low, medium, high and xhigh.
  const std::pair<std::string, std::string> cases[] = {
      {"{{ enable_thinking }}", "False True True True True"},
      {"{{ 'on' if thinking else 'off' }}", "off on on on on"},
      {"{{ reasoning_effort }}", "low low medium high high"},
      {"{% set e = reasoning_effort or 'xhigh' %}{{ '-' if enable_thinking is false else e if e in "
       "['low', 'medium', 'xhigh'] else raise_exception('no') }}",
       "- low medium xhigh xhigh"},
      {"{{ reasoning_effort if reasoning_effort in ['off', 'high', 'max'] }}",
       "off high high high max"},
      {"<think>", "<think>\n</think>\n\n <think> <think> <think> <think>"},
  };
  for (const auto& [source, expected] : cases) {
    std::string shown;
    for (int level = 0; level < 5; ++level) {
      shown += ChatTemplate(source, {}).render(says(""), {ReasoningEffort{level}}).str() + ' ';
    }
    EXPECT_EQ(shown, expected + ' ') << source;
  }
}

TEST(ChatEffort, YieldsToTheChatsOwnAndToItsVariables) {
  const ChatTemplate level("{{ reasoning_effort }}", {});
  Chat chat = says("");
  chat.reasoning_effort = ReasoningEffort::high;
  EXPECT_EQ(level.render(chat, {ReasoningEffort::low}).str(), "high");
  chat.template_kwargs_json = R"({"reasoning_effort": "mine"})";
  EXPECT_EQ(level.render(chat).str(), "mine");
}

}  // namespace
}  // namespace paceline
