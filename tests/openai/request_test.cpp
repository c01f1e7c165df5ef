#include "openai/request.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "openai/turn_fields.h"

namespace paceline::openai {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

ParsedRequest parse(const std::string& text, const SamplingParams& defaults = {}) {
  return parse_request(parse_body(text), defaults);
}

std::string with_prompt(const std::string& fields) { return R"({"prompt": "a", )" + fields + "}"; }

SamplingParams params_of(const std::string& fields, const SamplingParams& defaults = {}) {
  return parse(with_prompt(fields), defaults).request.params;
}

std::string refusal_of(const std::string& text) {
  try {
    parse(text);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
    return error.what();
  }
  return "accepted";
}

TEST(Request, ReadsEverySamplingField) {
  const ParsedRequest parsed = parse(with_prompt(R"(
      "n": 2, "seed": 18446744073709551615, "temperature": 0.5, "top_k": 7, "top_k_ties": "exact",
      "top_p": 0.75, "min_p": 0.25, "repetition_penalty": 1.5, "presence_penalty": -1,
      "frequency_penalty": 2, "logit_bias": {"5": -100, "17": 0.5}, "no_repeat_ngram_size": 3,
      "draft_tokens": 0, "cache_salt": "tenant")"));
  const SamplingParams& params = parsed.request.params;
  EXPECT_EQ(params.n, 2);
  EXPECT_EQ(params.seed, UINT64_MAX);
  EXPECT_EQ(params.temperature, 0.5F);
  EXPECT_EQ(params.top_k, 7);
  EXPECT_EQ(params.top_k_ties, TopKTies::exact);
  EXPECT_EQ(params.top_p, 0.75F);
  EXPECT_EQ(params.min_p, 0.25F);
  EXPECT_EQ(params.repetition_penalty, 1.5F);
  EXPECT_EQ(params.presence_penalty, -1);
  EXPECT_EQ(params.frequency_penalty, 2);
  EXPECT_THAT(params.logit_bias, ElementsAre(Pair(5, -100), Pair(17, 0.5)));
  EXPECT_EQ(params.no_repeat_ngram_size, 3);
  EXPECT_EQ(params.draft_tokens, 0);
  EXPECT_EQ(parsed.request.cache_salt, "tenant");
  EXPECT_THAT(parsed.unknown_fields, IsEmpty());
}

TEST(Request, ReadsEveryStoppingField) {
  const SamplingParams params = params_of(R"("max_tokens": 9.0, "min_tokens": 4, "ignore_eos": true,
      "stop": ["a", "b"], "stop_token_ids": [3], "include_stop_str_in_output": true)");
  EXPECT_EQ(params.max_tokens, 9);
  EXPECT_EQ(params.min_tokens, 4);
  EXPECT_TRUE(params.ignore_eos);
  EXPECT_THAT(params.stop, ElementsAre("a", "b"));
  EXPECT_THAT(params.stop_token_ids, ElementsAre(3));
  EXPECT_TRUE(params.include_stop_str_in_output);
  EXPECT_THAT(params_of(R"("stop": "END")").stop, ElementsAre("END"));
  EXPECT_EQ(params_of(R"("max_completion_tokens": 2, "max_tokens": 5)").max_tokens, 2);
}

TEST(Request, ReadsEveryBeamField) {
  const SamplingParams params = params_of(R"("num_beams": 4, "num_beam_groups": 2,
      "diversity_penalty": 0.5, "length_penalty": 2, "early_stopping": "never")");
  EXPECT_EQ(params.num_beams, 4);
  EXPECT_EQ(params.num_beam_groups, 2);
  EXPECT_EQ(params.diversity_penalty, 0.5F);
  EXPECT_EQ(params.length_penalty, 2);
  EXPECT_EQ(params.early_stopping, EarlyStopping::never);
  EXPECT_EQ(params_of(R"("early_stopping": true)").early_stopping, EarlyStopping::when_enough);
  EXPECT_EQ(params_of(R"("early_stopping": false)").early_stopping, EarlyStopping::heuristic);
}

TEST(Request, NullsAndAbsentFieldsTakeTheDefaults) {
  const SamplingParams defaults{.max_tokens = 5, .seed = 1, .temperature = 0.5F, .stop = {"x"}};
  const SamplingParams params = params_of(
      R"("temperature": null, "seed": 2, "stop": null, "tools": null, "messages": null)", defaults);
  EXPECT_EQ(params.max_tokens, 5);
  EXPECT_EQ(params.seed, 2);
  EXPECT_EQ(params.temperature, 0.5F);
  EXPECT_THAT(params.stop, ElementsAre("x"));
}

TEST(Request, BeamsInheritNoSamplingDefaults) {
  const SamplingParams params =
      params_of(R"("num_beams": 2)", {.max_tokens = 5, .temperature = 0.5F, .top_k = 3});
  EXPECT_EQ(params.max_tokens, 5);
  EXPECT_FALSE(params.temperature || params.top_k);
}

TEST(Request, APromptIsTextOrIdsAloneOrInAList) {
  for (const char* text : {R"({"prompt": "a"})", R"({"prompt": ["a"]})"}) {
    EXPECT_EQ(std::get<std::string>(parse(text).request.prompt), "a");
  }
  for (const char* text : {R"({"prompt": [1, 2]})", R"({"prompt": [[1, 2]]})"}) {
    EXPECT_THAT(std::get<std::vector<TokenId>>(parse(text).request.prompt), ElementsAre(1, 2));
  }
}

TEST(Request, LogprobsAreSpelledPerEndpoint) {
  EXPECT_EQ(params_of(R"("logprobs": 0)").logprobs, 0);
  EXPECT_FALSE(params_of(R"("logprobs": false)").logprobs);
  EXPECT_FALSE(params_of(R"("logprobs": 3)").prompt_logprobs);
  EXPECT_EQ(params_of(R"("logprobs": 3, "echo": true)").prompt_logprobs, 3);
  const ParsedRequest chat = parse(R"({"messages": [], "logprobs": true, "top_logprobs": 2})");
  EXPECT_EQ(chat.shape.endpoint, Endpoint::chat);
  EXPECT_EQ(chat.request.params.logprobs, 2);
}

TEST(Request, ReadsAConversation) {
  const ParsedRequest parsed = parse(R"({"messages": [
      {"role": "user", "name": "Ann", "content": [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]},
      {"role": "assistant", "content": null,
       "tool_calls": [{"function": {"name": "f", "arguments": "{\"y\": 1, \"x\": 2}"}}]}],
      "chat_template_kwargs": {"z": 1, "a": false},
      "continue_final_message": true, "parse_special_tokens": true})");
  const std::vector<chat::Turn>& turns = parsed.conversation.value().turns;
  ASSERT_EQ(turns.size(), 2);
  EXPECT_EQ(turns[0].content, "A\nB");
  EXPECT_EQ(turns[0].extra_json, R"({"name":"Ann"})");
  EXPECT_EQ(turns[1].content, "");
  EXPECT_EQ(turns[1].calls.at(0).arguments, R"({"y":1,"x":2})");
  const Chat& chat = std::get<Chat>(parsed.request.prompt);
  EXPECT_EQ(chat.template_kwargs_json, R"({"z":1,"a":false})");
  EXPECT_TRUE(chat.continue_final_message && chat.parse_special_tokens);
}

TEST(Request, AnyArgumentsPassAsHistory) {
  const std::string deep = R"({"a":)" + std::string(126, '[') + std::string(126, ']') + "}";
  for (const std::string& text : {std::string(R"({"x": )"), std::string("[1]"), deep}) {
    EXPECT_EQ(parse_body(read_arguments({&static_cast<const Json&>(Json(text)), "it"})),
              Json({{"invalid_arguments", text}}));
  }
}

TEST(Request, ReadsEverySpellingOfEffort) {
  using enum ReasoningEffort;
  const std::pair<std::string, ReasoningEffort> cases[] = {
      {R"("reasoning_effort": "minimal")", low},
      {R"("reasoning": {"effort": "max"})", xhigh},
      {R"("reasoning": {"enabled": false})", none},
      {R"("think": false)", none},
      {R"("think": "high")", high},
      {R"("enable_thinking": false)", none},
      {R"("output_config": {"effort": "medium"})", medium},
      {R"("output_config": {"effort": "high"}, "thinking": {"type": "disabled"})", none},
  };
  for (const auto& [fields, effort] : cases) {
    const ParsedRequest parsed = parse(R"({"messages": [], )" + fields + "}");
    EXPECT_EQ(std::get<Chat>(parsed.request.prompt).reasoning_effort, effort) << fields;
    EXPECT_THAT(parsed.unknown_fields, IsEmpty());
  }
  EXPECT_THAT(refusal_of(R"({"messages": [], "reasoning_effort": "hard"})"),
              HasSubstr("reasoning_effort must be 'none', 'low', "));
}

TEST(Request, ReportsUnknownFieldsAndPassesIdleOnes) {
  const ParsedRequest parsed = parse(with_prompt(R"("temprature": 0, "model": "m", "tools": [],
      "response_format": {"type": "text"}, "best_of": 1, "stream": true, "nothing": null)"));
  EXPECT_THAT(parsed.unknown_fields, ElementsAre("temprature"));
}

TEST(Request, ARefusalNamesTheField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("max_tokens": "5")", "max_tokens must be an integer, not '5'"},
      {R"("max_tokens": 1.5)", "max_tokens must be an integer, not 1.5"},
      {R"("max_tokens": 4294967298)", "max_tokens must be an integer in the 32-bit range"},
      {R"("n": -4294967295)", "n must be an integer in the 32-bit range"},
      {R"("seed": 18446744073709551616)", "seed must be an integer in the 64-bit range"},
      {R"("temperature": 1e300)", "temperature must be in the range of a float"},
      {R"("temperature": true)", "temperature must be a number, not true"},
      {R"("ignore_eos": 1)", "ignore_eos must be true or false, not 1"},
      {R"("stop": ["a", 1])", "stop[1] must be a string, not 1"},
      {R"("stop_token_ids": [4294967396])", "stop_token_ids[0] must be an integer in"},
      {R"("logit_bias": {"4294967396": 1})", "logit_bias has the key '4294967396'"},
      {R"("logit_bias": {"5": "up"})", "logit_bias.5 must be a number"},
      {R"("top_k_ties": "all")", "top_k_ties must be 'keep' or 'exact', not 'all'"},
      {R"("early_stopping": 1)", "early_stopping must be"},
      {R"("top_logprobs": 2)", "top_logprobs needs logprobs"},
      {R"("messages": [])", "not both"},
      {R"("tools": [{"type": "function"}])", "tools work with messages"},
      {R"("response_format": {"type": "xml"})", "response_format.type must be 'text', "},
      {R"("response_format": {"type": "json_schema"})", "schema must be a JSON schema"},
      {R"("structured_outputs": {"grammar": "a"})", "'grammar', which is not supported"},
      {R"("guided_choice": ["a", 1])", "guided_choice[1] must be a string"},
      {R"("guided_regex": "a+", "structured_outputs": {"choice": ["a"]})", "not both"},
      {R"("max_new_tokens": 5)", "max_new_tokens is not supported; use max_tokens"},
  };
  for (const auto& [fields, expected] : cases) {
    EXPECT_THAT(refusal_of(with_prompt(fields)), HasSubstr(expected));
  }
}

TEST(Request, ARefusalNamesThePartOfThePrompt) {
  const std::pair<const char*, const char*> cases[] = {
      {"[1]", "a request must be a JSON object, not an array"},
      {"{}", "needs prompt or messages"},
      {R"({"prompt": 5})", "prompt must be a string or an array of token ids, not 5"},
      {R"({"prompt": [1, 4294967396]})", "prompt[1] must be an integer in the 32-bit range"},
      {R"({"prompt": ["a", "b"]})", "a list of 2 prompts"},
      {R"({"messages": "hi"})", "messages must be an array"},
      {R"({"messages": [{"content": "a"}]})", "messages[0].role must be a string"},
      {R"({"messages": [{"role": "user"}]})", "messages[0].content must be a string"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})",
       "messages[0].content[0].type must be 'text', not 'image_url'"},
      {R"({"messages": [], "echo": true})", "echo works with prompt"},
      {R"({"messages": [], "add_generation_prompt": false})", "add_generation_prompt must be"},
  };
  for (const auto& [text, expected] : cases) EXPECT_THAT(refusal_of(text), HasSubstr(expected));
}

TEST(Body, RefusesWhatIsNotStrictJson) {
  EXPECT_THAT(refusal_of(R"({"prompt": )"), HasSubstr("not valid JSON: parse error at column 12"));
  EXPECT_THAT(refusal_of("{\n x"), HasSubstr("at its line 2, column 2"));
  EXPECT_THAT(refusal_of(with_prompt(R"("n": 1)") + '\0' + "rest"), HasSubstr("NUL"));
  EXPECT_THAT(refusal_of(std::string(100'000, '[')), HasSubstr("nested more than"));
  for (const std::string bad :
       {"\xFF", "\xE2\x82", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT(refusal_of(R"({"prompt": "a)" + bad + "\"}"),
                testing::ContainsRegex("UTF-8: .* at offset 13"));
  }
}

TEST(Body, HalfASurrogatePairBecomesTheReplacementCharacter) {
  EXPECT_EQ(parse_body(R"(["\ud83c", "\uDF89\ud83c\ud83c\udf89", "\\ud83c"])"),
            Json({"\uFFFD", "\uFFFD\uFFFD🎉", "\\ud83c"}));
}

TEST(Body, ARefusalQuotesLittleOfAValue) {
  EXPECT_LT(refusal_of(with_prompt(R"("n": ")" + std::string(1000, 'x') + '"')).size(), 100);
}

}  // namespace
}  // namespace paceline::openai
