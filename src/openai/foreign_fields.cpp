#include "openai/foreign_fields.h"

#include <string_view>

#include "support/error.h"

namespace paceline::openai {
namespace {

/// These never change the tokens of an answer.
constexpr const char* kHarmlessFields[] = {"id",
                                           "model",
                                           "user",
                                           "stream",
                                           "stream_options",
                                           "metadata",
                                           "store",
                                           "service_tier",
                                           "safety_identifier",
                                           "prompt_cache_key",
                                           "prompt_cache_retention",
                                           "parallel_tool_calls",
                                           "request_id",
                                           "priority",
                                           "cache_prompt"};

struct UnsupportedField {
  const char* name;
  std::string_view idle_values = "[]";  ///< The values that ask for nothing, as a JSON array.
  std::string_view instead = {};
};

/// These would change the answer, so to ignore one would be to give a wrong answer silently.
constexpr UnsupportedField kUnsupportedFields[] = {
    // OpenAI
    {"functions", "[[]]", "tools"},
    {"function_call", R"(["none", "auto"])", "tool_choice"},
    {"modalities", R"([["text"]])"},
    {"audio"},
    {"web_search_options"},
    {"reasoning_effort", "[]", "messages in place of prompt"},
    {"verbosity", R"(["medium"])"},
    {"best_of", "[1]", "n"},
    {"max_output_tokens", "[]", "max_tokens"},
    {"instructions", "[]", "a system message"},
    // vLLM
    {"guided_grammar"},
    {"logits_processors", "[[]]"},
    {"truncate_prompt_tokens"},
    {"prompt_embeds"},
    {"documents", "[[]]"},
    {"chat_template", "[]", "the option --chat-template"},
    {"prompt_logprobs", "[]", "echo with logprobs"},
    {"use_beam_search", "[false]", "num_beams"},
    // llama.cpp
    {"grammar", R"([""])"},
    {"json_schema", "[]", "response_format"},
    {"typical_p", "[1]"},
    {"mirostat", "[0]"},
    {"dynatemp_range", "[0]"},
    {"dry_multiplier", "[0]"},
    {"xtc_probability", "[0]"},
    {"lora", "[[]]"},
    {"n_predict", "[-1]", "max_tokens"},
    {"n_probs", "[0]", "logprobs"},
    {"repeat_penalty", "[1]", "repetition_penalty"},
    // transformers and Anthropic
    {"max_new_tokens", "[]", "max_tokens"},
    {"min_new_tokens", "[0]", "min_tokens"},
    {"do_sample", "[]", "temperature"},
    {"num_return_sequences", "[1]", "n"},
    {"stop_sequences", "[[]]", "stop"},
    {"system", "[]", "a system message"},
};

void refuse_tools_with_prompt(ObjectReader& body) {
  if (body.was_taken("tools")) return;
  const Field tools = body.take("tools");
  const Field choice = body.take("tool_choice");
  if ((tools && !tools.is_one_of("[[]]")) || (choice && !choice.is_one_of(R"(["none", "auto"])"))) {
    fail(ErrorKind::invalid_argument, "tools work with messages, not with prompt");
  }
}

}  // namespace

std::vector<std::string> check_foreign_fields(ObjectReader& body) {
  refuse_tools_with_prompt(body);
  for (const char* name : kHarmlessFields) body.take(name);
  for (const auto& [name, idle_values, instead] : kUnsupportedFields) {
    if (body.was_taken(name)) continue;  // It is this API's own.
    const Field field = body.take(name);
    if (!field || field.is_one_of(idle_values)) continue;
    if (instead.empty()) fail(ErrorKind::invalid_argument, "{} is not supported yet", field.name());
    fail(ErrorKind::invalid_argument, "{} is not supported; use {}", field.name(), instead);
  }
  return body.untaken_keys();
}

}  // namespace paceline::openai
