#include "openai/tokenizing.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "openai/field.h"
#include "openai/logprobs.h"
#include "openai/request.h"

namespace paceline::openai {
namespace {

bool flag_or(const Field& flag, bool otherwise) { return flag ? flag.as_bool() : otherwise; }

std::vector<TokenId> tokens_of_body(const Json& body, const Tokenizer& tokenizer) {
  const Field fields(&body, "");
  const bool is_chat = static_cast<bool>(fields["messages"]);
  const bool framed = flag_or(fields["add_special_tokens"], !is_chat);
  if (!is_chat) {
    const std::string& text = fields["prompt"].as_string();
    return framed ? tokenizer.encode_prompt(text) : tokenizer.encode(text);
  }
  if (framed) fields["add_special_tokens"].refuse("false for messages, whose template adds them");
  // Read as a chat request is, so that the two cannot disagree.
  Json chat = body;
  chat.erase("add_special_tokens");
  return tokenizer.encode_prompt(parse_request(chat).request.prompt);
}

}  // namespace

Json tokenize_response(const Json& body, const Engine& engine) {
  const Tokenizer& tokenizer = engine.tokenizer();
  const std::vector<TokenId> tokens = tokens_of_body(body, tokenizer);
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

Json detokenize_response(const Json& body, const Engine& engine) {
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
