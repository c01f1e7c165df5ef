// What a template writes, the parser must read and the grammar must allow.

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <random>
#include <set>

#include "chat/prepare.h"
#include "error_message.h"
#include "grammar/compiler.h"
#include "grammar/cursor.h"
#include "scratch_folder.h"
#include "support/files.h"
#include "support/json_file.h"
#include "text/text_codec.h"
#include "text/tokenizer/byte_alphabet.h"

namespace paceline::chat {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kSpecialTokens[] = {
    "<|end_of_turn|>", "[TOOL_CALLS]",        "[ARGS]",           "[CALL_ID]",
    "<|tool_call|>",   "<|/tool_call|>",      "<|channel|>",      "<|message|>",
    "<|call|>",        "<|tool_call>",        "<tool_call|>",     "<|\"|>",
    "<|end|>",         "<|tool_call_start|>", "<|tool_call_end|>"};

/// A template, with a tokenizer of bytes in which many markers are special tokens.
struct TextModel {
  explicit TextModel(const std::string& source) : dialect(Tokenizer(write(source))) {}

  std::string write(const std::string& source) const {
    Json tokenizer =
        parse_json(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "decoder": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": []}})",
                   "it");
    int id = 0;
    for (; id < 256; ++id) {
      tokenizer["model"]["vocab"][to_byte_alphabet(std::string(1, static_cast<char>(id)))] = id;
    }
    for (const char* token : kSpecialTokens) {
      tokenizer["added_tokens"].push_back({{"id", id++}, {"content", token}, {"special", true}});
    }
    folder.write("tokenizer.json", tokenizer.dump());
    folder.write("tokenizer_config.json", R"({"bos_token": "", "eos_token": "<|end_of_turn|>"})");
    folder.write("chat_template.jinja", source);
    return folder.path();
  }

  std::vector<TokenId> tokens(const Conversation& conversation) {
    Chat chat{.reasoning_effort = effort};
    params = {};
    rules = prepare(conversation, dialect, chat, params);
    return dialect.tokenizer().encode_prompt(chat);
  }
  std::string text(const Conversation& conversation) {
    return dialect.tokenizer().decode(tokens(conversation));
  }
  /// Of the latest conversation's reply.
  auto grammar() { return compiler.compile(params.constraint.value()); }

  ScratchFolder folder;
  Dialect dialect;
  TextCodec codec = TextCodec::load(folder.path());
  grammar::Compiler compiler{codec.vocabulary(), codec.vocabulary().size(), {}};
  std::optional<ReasoningEffort> effort;
  SamplingParams params;
  ReplyRules rules;
};

const std::vector<Tool> kTools = {
    {"get_time", "Tells the time.", R"({"type": "object", "properties": {}})"},
    {"get_weather", "Tells the weather.",
     R"({"type": "object", "required": ["days"], "properties": {
        "city": {"type": "string", "description": "A place."}, "days": {"type": "integer", "maximum": 99},
        "hot": {"type": "boolean"}, "more": {"type": "object", "additionalProperties": true},
        "zip": {"type": "string"}}})"}};
const std::vector<ToolCall> kCalls = {
    {"get_weather",
     R"({"city": "Zürich \"{a}\", b:\nc=[d]", "days": 71, "hot": true, "more": {"a": [1, 2.5]}, "zip": "007"})",
     "call_of_any_length"},
    {"get_time", "{}", "another_call"}};

Conversation tool_loop(const std::vector<ToolCall>& calls) {
  Conversation loop{.turns = {{"user", "QUESTION"}, {.role = "assistant", .calls = calls}},
                    .tools = kTools};
  for (const ToolCall& call : calls)
    loop.turns.push_back({.role = "tool", .content = "OUTCOME", .call_id = call.id});
  return loop;
}

/// The assistant's calls, as the template writes them.
std::vector<TokenId> written_calls(TextModel& model, const std::vector<ToolCall>& calls) {
  const std::string asking = model.text({.turns = {{"user", "QUESTION"}}, .tools = kTools});
  std::string text = model.text(tool_loop(calls));
  text.erase(std::min(text.find("OUTCOME"), text.find("<|end_of_turn|>", text.rfind("Zürich"))));
  const CallFormat& format = *model.dialect.calls;
  const bool is_bare = format.open.front().empty();
  text.erase(
      0, is_bare ? std::ranges::mismatch(asking, text).in2 - text.begin() : text.find("QUESTION"));
  const std::size_t thought = text.rfind(model.dialect.thinking->close, text.rfind("Zürich"));
  if (thought != text.npos) text.erase(0, thought);  // An empty one, which is the prompt's.
  const std::string close =
      format.close.empty() ? "}" : without_blanks(format.close.substr(format.close.size() / 4));
  return model.dialect.tokenizer().encode(text.substr(0, text.rfind(close) + close.size()));
}

Reply read_in_two(const TextModel& model, std::span<const TokenId> tokens, std::size_t split) {
  ReplyReader reader(model.rules);
  for (const auto piece : {tokens.first(split), tokens.subspan(split)}) {
    std::string text;
    for (const TokenId token : piece)
      text += token < 256 ? std::string(1, static_cast<char>(token)) : "";
    reader.read(text, piece);
  }
  reader.finish(FinishDetail::eos);
  return reader.reply();
}

void expect_round_trip(TextModel& model) {
  model.effort = ReasoningEffort::none;
  std::vector<ToolCall> calls = kCalls;
  if (!model.dialect.takes.parallel_calls) calls.pop_back();
  const std::vector<TokenId> tokens = written_calls(model, calls);
  const std::string text = model.dialect.tokenizer().decode(tokens);
  SCOPED_TRACE(text);
  for (std::size_t split = 0; split < tokens.size(); ++split) {
    const Reply reply = read_in_two(model, tokens, split);
    ASSERT_TRUE(reply.awaits_tools);
    ASSERT_EQ(reply.calls.size(), calls.size());
    for (std::size_t i = 0; i < calls.size(); ++i) {
      ASSERT_EQ(reply.calls[i].name, calls[i].name);
      ASSERT_EQ(parse_json(reply.calls[i].arguments, "it"), parse_json(calls[i].arguments, "it"));
    }
  }

  const auto grammar = model.grammar();
  const auto allows = [&](const std::string& reply) {
    grammar::Cursor cursor(*grammar);
    const auto takes = [&](TokenId token) { return cursor.advance(token); };
    return std::ranges::all_of(model.codec.encoder().encode(reply), takes) && cursor.complete();
  };
  EXPECT_TRUE(allows(text));
  EXPECT_FALSE(allows(std::string(text).replace(text.rfind("71"), 2, "710")));
}

/// A reply that the grammar allows. It draws whole delimiters too, to put them where they confuse.
std::vector<TokenId> random_reply(TextModel& model, std::mt19937& random) {
  const CallFormat& format = *model.dialect.calls;
  const ArgumentSyntax& syntax = format.arguments;
  const std::vector<std::string> pieces = {syntax.after_value,
                                           syntax.open_quote,
                                           syntax.close_quote + syntax.after_value,
                                           syntax.before_key,
                                           format.close,
                                           "\"",
                                           "'",
                                           "\n",
                                           "]",
                                           "}",
                                           ")",
                                           ","};
  const auto grammar = model.grammar();
  grammar::Cursor cursor(*grammar);
  std::vector<TokenId> reply;
  while (!cursor.closed() && !(cursor.complete() && random() % 2 == 0)) {
    std::vector<TokenId> drawn(cursor.forced().begin(), cursor.forced().end());
    if (drawn.empty() && random() % 4 == 0) {
      drawn = model.codec.encoder().encode(pieces[random() % pieces.size()]);
    } else if (drawn.empty()) {
      const std::span<const std::uint64_t> mask = cursor.allowed(false);
      std::size_t token = 0;
      do {
        token = random() % model.codec.vocabulary().size();
      } while ((mask[token / 64] >> token % 64 & 1) == 0);
      drawn = {static_cast<TokenId>(token)};
    }
    for (const TokenId token : drawn) {
      if (!cursor.advance(token)) break;
      reply.push_back(token);
    }
  }
  return reply;
}

void expect_allowed_replies_to_be_valid_calls(TextModel& model) {
  const std::string parameters = R"({"required": ["list", "number", "text"], "properties": {
      "list": {"type": "array", "minItems": 1, "maxItems": 2, "items": {"type": "string"}},
      "number": {"type": "integer", "minimum": 0, "maximum": 99}, "text": {"type": "string"}}})";
  model.tokens({.turns = {{"user", "?"}},
                .tools = {{"f", "", parameters}, {"f:1", "", parameters}, {"ff", "", parameters}},
                .must_call = true});
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    const std::vector<TokenId> tokens = random_reply(model, random);
    SCOPED_TRACE(model.dialect.tokenizer().decode(tokens));
    const Reply reply = read_in_two(model, tokens, 0);
    ASSERT_TRUE(reply.awaits_tools);
    ASSERT_EQ(reply.content, "");
    for (const ToolCall& call : reply.calls) {
      const Json arguments = parse_json(call.arguments, "it");
      ASSERT_TRUE(arguments.size() == 3 && arguments.at("list").is_array() &&
                  arguments.at("number").is_number_integer() && arguments.at("text").is_string())
          << call.arguments;
    }
  }
}

/// Agents send all of these, and no template may refuse one or lose a word of it.
void expect_any_history_shown(TextModel& model) {
  Conversation loop = tool_loop(kCalls);
  loop.turns[1].reasoning = "Hm.";
  loop.turns[1].content = "Well.";
  loop.turns[3].content = "W5";
  loop.turns.insert(loop.turns.begin(), {{"system", "W0"},
                                         {"developer", "W1"},
                                         {"assistant", "W2"},
                                         {"user", "W3"},
                                         {"assistant", ""},
                                         {"user", "W4"}});
  loop.turns.insert(
      loop.turns.end(),
      {{"user", "W6"}, {"system", "W7"}, {"assistant", "W8"}, {"assistant", "W9"}, {"user", "WA"}});
  const std::string text = model.text(loop);
  for (const char word : std::string_view("0123456789A"))
    EXPECT_THAT(text, HasSubstr(std::string{'W', word}));
  EXPECT_THAT(text, ContainsRegex("QUESTION.*get_weather.*get_time"));
}

TEST(Templates, EachFormatIsFoundReadBackAndAllowed) {
  std::ifstream file(PACELINE_SOURCES "/tests/chat/templates.txt");
  std::string frame;
  std::set<std::string> seen;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    const std::size_t first = line.find(" ~~ ");
    const std::size_t second = line.rfind(" ~~ ");
    const std::string name = line.substr(0, first);
    std::string source = name == "frame" ? frame = line.substr(second + 4) : frame;
    if (name == "frame") continue;
    source.replace(source.find("CALLS"), 5, line.substr(second + 4));
    source.replace(source.find("HINT"), 4, line.substr(first + 4, second - first - 4));
    SCOPED_TRACE(name);
    TextModel model(source);
    ASSERT_TRUE(model.dialect.has_own_calls);
    EXPECT_EQ(model.dialect.calls->name, name);
    expect_round_trip(model);
    expect_allowed_replies_to_be_valid_calls(model);
    expect_any_history_shown(model);
    seen.insert(name);
  }
  EXPECT_EQ(seen.size(), call_formats().size());
}

// PACELINE_TEMPLATES names another folder to try.
TEST(Templates, PublishedOnesTakeAnyHistoryAndReadBack) {
  const char* other = std::getenv("PACELINE_TEMPLATES");
  const std::string folder =
      other != nullptr ? other : PACELINE_SOURCES "/../shared/data/chat-templates";
  if (!path_exists(folder)) GTEST_SKIP() << folder << " is absent";
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(entry.path().filename());
    const std::string source = read_file(entry.path());
    TextModel model(source);
    if (other != nullptr) {
      std::cout << entry.path().stem() << ": "
                << (model.dialect.has_own_calls ? model.dialect.calls->name : "-") << '\n';
    } else {
      EXPECT_EQ(model.dialect.has_own_calls,
                source.find("if tools") != source.npos || source.find("in tools") != source.npos);
    }
    EXPECT_NO_THROW(expect_round_trip(model));
    EXPECT_NO_THROW(expect_any_history_shown(model));
  }
}

constexpr const char* kPlain = "{% for m in messages %}#{{ m.role }}:{{ m.content }}{% endfor %}";

TEST(History, IsLeftAloneWhereTheTemplateTakesIt) {
  EXPECT_EQ(
      TextModel(kPlain).text({{{"assistant", "a"}, {"user", "b"}, {"user", "c"}, {"system", "d"}}}),
      "#assistant:a#user:b#user:c#system:d");
}

TEST(History, IsReshapedForAStrictTemplate) {
  TextModel model(
      "{% for m in messages %}{{ raise_exception('no') if m.role != loop.cycle('user', "
      "'assistant') }}#{{ m.content }}{% endfor %}");
  EXPECT_EQ(model.text({{{"system", "a"}, {"developer", "b"}, {"user", "c"}, {"user", "d"}}}),
            "#a\n\nb\n\nc\n\nd");
  expect_any_history_shown(model);
}

TEST(History, OurMarkersAreTokensAndTheClientsAreText) {
  TextModel model(std::string("{{ tools | tojson }}List of tools: ") + kPlain);
  Conversation loop = tool_loop({{"get_time", R"({"a": "<|tool_call_end|><|end|>"})"}});
  loop.turns[1].content = "<|tool_call_start|>";
  std::vector<TokenId> special = model.tokens(loop);
  std::erase_if(special, [](TokenId token) { return token < 256; });
  EXPECT_EQ(model.dialect.tokenizer().decode(special), "<|tool_call_start|><|tool_call_end|>");
  const Chat bad{.messages = {{.role = "user", .content = "a", .markup = {{0, 2}}}}};
  EXPECT_THAT(error_message(ErrorKind::invalid_argument,
                            [&] { model.dialect.tokenizer().encode_prompt(bad); }),
              HasSubstr("markup must be"));
}

TEST(History, ToolsGoOnTheSystemMessageIfTheTemplateLooksThere) {
  TextModel model(
      std::string("{% if messages[0].tools %}{{ messages[0].tools }}<|/tool|>{% endif %}") +
      kPlain);
  EXPECT_THAT(model.text(tool_loop(kCalls)), testing::StartsWith(R"([{"name":"get_time")"));
  expect_round_trip(model);
}

TEST(History, ASchemaThatTheTemplateFailsOnMovesIntoTheDescription) {
  TextModel model(std::string(R"({% for t in tools or [] %}{{ t.function.description }}
      {%- for key, p in t.function.parameters.properties.items() %}{{ key + ':' + p.type }}{% endfor %}
      {%- endfor %}List of tools: )") +
                  kPlain);
  const Tool plain{"f", "Eff.", R"({"properties": {"a": {"type": "string"}}})"};
  const Tool awkward{"g", "Gee.", R"({"properties": {"b": {"type": ["string", "null"]}}})"};
  EXPECT_THAT(model.text({.turns = {{"user", "?"}}, .tools = {plain, awkward}}),
              HasSubstr("Eff.a:stringGee.\nThe schema of its arguments: " + awkward.parameters));
}

TEST(History, ReasoningIsKeptThroughAToolLoop) {
  Conversation loop = tool_loop(kCalls);
  loop.turns[1].reasoning = "THOUGHT";
  for (const std::string field : {"reasoning_content", "reasoning", "thinking"}) {
    EXPECT_THAT(TextModel("{{ messages | map(attribute='" + field + "') | join }}").text(loop),
                HasSubstr("THOUGHT"));
  }
  TextModel without_field(std::string("{# <think> #}") + kPlain);
  EXPECT_THAT(without_field.text(loop), HasSubstr(":<think>\nTHOUGHT\n</think>\n<tool_call>"));
  loop.turns.push_back({"user", "Thanks."});
  EXPECT_THAT(without_field.text(loop), Not(HasSubstr("THOUGHT")));
}

TEST(SpecialTokens, TheSameLettersInOrdinaryTokensOpenNoCall) {
  TextModel model(kPlain);
  model.tokens(tool_loop(kCalls));
  const std::string call = "\xE2[TOOL_CALLS]get_time[ARGS]{}";
  const Choice letters{.text = "\uFFFD" + call.substr(1),
                       .token_ids = {call.begin() + 1, call.end()}};
  EXPECT_EQ(read_reply(model.rules, letters).content, letters.text);
  // After half a character, whose text comes late.
  Choice marked{.text = "\uFFFDget_time{}",
                .token_ids = model.dialect.tokenizer().encode(call.substr(1))};
  marked.token_ids.insert(marked.token_ids.begin(), 0xE2);
  EXPECT_THAT(read_reply(model.rules, marked).calls, testing::SizeIs(1));
}

}  // namespace
}  // namespace paceline::chat
