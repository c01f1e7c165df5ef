#include "openai/tokenizing.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "openai/field.h"
#include "openai/logprobs.h"
#include "openai/request.h"

namespace paceline::openai {
namespace {

bool flag_or(const Field& flag, bool otherwise) { return flag ? flag.as_bool() : otherwise; }

/// Read as the request itself is, so that the two cannot disagree.
std::vector<TokenId> prompt_tokens(const Json& body, Endpoint endpoint,
                                   const chat::Dialect& dialect) {
  ParsedRequest parsed = parse_request(body, {}, endpoint);
  fit_to_model(parsed, dialect);
  return dialect.tokenizer().encode_prompt(parsed.request.prompt);
}

}  // namespace

Json count_tokens_response(const Json& body, const Engine& /*engine*/,
                           const chat::Dialect& dialect) {
  return {{"input_tokens", prompt_tokens(body, Endpoint::messages, dialect).size()}};
}

Json tokenize_response(const Json& body, const Engine& engine, const chat::Dialect& dialect) {
  const Field fields(&body, "");
  const bool is_response = fields["input"] && !fields["messages"] && !fields["prompt"];
  if (!is_response && !fields["messages"]) fields["prompt"].as_string();
  const std::vector<TokenId> tokens =
      prompt_tokens(body, is_response ? Endpoint::responses : Endpoint::chat, dialect);
  const Tokenizer& tokenizer = engine.tokenizer();
  Json labels;
  if (flag_or(Field(&body, "")["return_token_strs"], false)) {
    labels = Json::array();
    for (const TokenId token : tokens) labels.push_back(token_label(tokenizer.token_bytes(token)));
  }
  return {{"count", tokens.size()},
          {"max_model_len", engine.max_model_len()},
          {"tokens", tokens},
          {"token_strs", std::move(labels)}};
}

Json detokenize_response(const Json& body, const Engine& engine, const chat::Dialect& /*dialect*/) {
  const Field list = Field(&body, "")["tokens"];
  const int size = engine.tokenizer().info().size;
  std::vector<TokenId> tokens(list.size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = list.at(i).as_int();
    if (tokens[i] < 0 || tokens[i] >= size) list.at(i).refuse(fmt::format("0 to {}", size - 1));
  }
  return {{"prompt", engine.tokenizer().decode(tokens)}};
}

Json tokenizer_info_response(const Engine& engine) {
  const TokenizerInfo info = engine.tokenizer().info();
  const auto spelled = [&](std::optional<TokenId> token) {
    return token ? Json(engine.tokenizer().token_bytes(*token)) : Json();
  };
  return {{"tokenizer_class", "PreTrainedTokenizerFast"},
          {"bos_token", spelled(info.bos)},
          {"eos_token", spelled(info.eos)},
          {"vocab_size", info.size},
          {"model_max_length", engine.max_model_len()},
          {"chat_template", info.chat_template.empty() ? Json() : Json(info.chat_template)}};
}

}  // namespace paceline::openai
