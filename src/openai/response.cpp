#include "openai/response.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <span>

#include "text/unicode.h"

namespace paceline::openai {
namespace {

/// JSON has no infinity; OpenAI writes -9999 for "impossible".
double finite_logprob(double logprob) { return std::isfinite(logprob) ? logprob : -9999.0; }

/// A token that is only part of a character is spelled as OpenAI does, which keeps it distinct.
std::string token_label(const std::string& bytes) {
  if (!find_invalid_utf8(bytes)) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
}

Json chat_token(const TokenLogprob& token, const Tokenizer& tokenizer) {
  const std::string bytes = tokenizer.token_bytes(token.token);
  return {{"token", token_label(bytes)},
          {"logprob", finite_logprob(token.logprob)},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

Json chat_logprobs(std::span<const PositionLogprobs> positions, const Tokenizer& tokenizer) {
  Json content = Json::array();
  for (const PositionLogprobs& position : positions) {
    Json entry = chat_token(position.chosen, tokenizer);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const TokenLogprob& token : position.top) top.push_back(chat_token(token, tokenizer));
    content.push_back(std::move(entry));
  }
  return {{"refusal", nullptr}, {"content", std::move(content)}};
}

/// The logprobs of a completion, which are four parallel arrays.
class CompletionLogprobs {
 public:
  explicit CompletionLogprobs(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void add_prompt(const Result& result, std::string_view text) {
    // Offsets count from the start of `text`, which lacks what the tokenizer put first, like a BOS.
    offset_ = characters_in(text);
    for (const TokenId token : result.prompt_token_ids) {
      offset_ -= characters_in(tokenizer_.token_bytes(token));
    }
    for (std::size_t i = 0; i < result.prompt_token_ids.size(); ++i) {
      const bool scored = i > 0 && i <= result.prompt_logprobs.size();
      if (scored) {
        add(result.prompt_logprobs[i - 1]);
      } else {
        append(result.prompt_token_ids[i], nullptr, nullptr);
      }
    }
  }

  void add(const PositionLogprobs& position) {
    Json top = Json::object();
    for (const TokenLogprob& token : position.top) list(top, token);
    list(top, position.chosen);
    append(position.chosen.token, finite_logprob(position.chosen.logprob), std::move(top));
  }

  Json take() {
    return {{"tokens", std::move(tokens_)},
            {"token_logprobs", std::move(logprobs_)},
            {"text_offset", std::move(offsets_)},
            {"top_logprobs", std::move(tops_)}};
  }

 private:
  static std::int64_t characters_in(std::string_view text) {
    return static_cast<std::int64_t>(count_characters(text));
  }

  void list(Json& top, const TokenLogprob& token) const {
    top.emplace(token_label(tokenizer_.token_bytes(token.token)), finite_logprob(token.logprob));
  }

  void append(TokenId token, Json logprob, Json top) {
    const std::string bytes = tokenizer_.token_bytes(token);
    tokens_.push_back(token_label(bytes));
    logprobs_.push_back(std::move(logprob));
    tops_.push_back(std::move(top));
    offsets_.push_back(std::max<std::int64_t>(offset_, 0));
    offset_ += characters_in(bytes);
  }

  const Tokenizer& tokenizer_;
  std::int64_t offset_ = 0;
  Json tokens_ = Json::array();
  Json logprobs_ = Json::array();
  Json tops_ = Json::array();
  Json offsets_ = Json::array();
};

void add_chat_answer(Json& out, const ResponseShape& shape, const Choice& choice,
                     const Tokenizer& tokenizer) {
  out["message"] = {{"role", "assistant"}, {"content", choice.text}};
  out["logprobs"] = shape.logprobs ? chat_logprobs(choice.logprobs, tokenizer) : Json();
}

void add_completion_answer(Json& out, const ResponseShape& shape, const Result& result,
                           const Choice& choice, const Tokenizer& tokenizer) {
  std::string echo;
  if (shape.echo) {
    echo = shape.echo_text ? *shape.echo_text : tokenizer.decode(result.prompt_token_ids);
  }
  out["text"] = echo + choice.text;
  out["logprobs"] = nullptr;
  if (!shape.logprobs) return;

  CompletionLogprobs logprobs(tokenizer);
  if (shape.echo) logprobs.add_prompt(result, echo);
  for (const PositionLogprobs& position : choice.logprobs) logprobs.add(position);
  out["logprobs"] = logprobs.take();
}

/// Clients know only OpenAI's reasons; `finish_detail` tells the rest.
const char* finish_reason(FinishDetail detail) {
  const bool out_of_room = detail == FinishDetail::max_tokens ||
                           detail == FinishDetail::context_full ||
                           detail == FinishDetail::out_of_memory;
  return out_of_room ? "length" : "stop";
}

Json choice_object(const ResponseShape& shape, const Result& result, std::size_t index,
                   const Tokenizer& tokenizer) {
  const Choice& choice = result.choices[index];
  Json out = {{"index", index}};
  if (shape.endpoint == Endpoint::chat) {
    add_chat_answer(out, shape, choice, tokenizer);
  } else {
    add_completion_answer(out, shape, result, choice, tokenizer);
  }
  out["finish_reason"] = finish_reason(choice.finish);
  out["finish_detail"] = to_string(choice.finish);
  if (choice.score) out["score"] = finite_logprob(*choice.score);
  if (shape.token_ids) out["token_ids"] = choice.token_ids;
  return out;
}

Json usage_object(const Result& result) {
  const std::size_t prompt = result.prompt_token_ids.size();
  std::size_t completion = 0;
  for (const Choice& choice : result.choices) completion += choice.token_ids.size();
  return {{"prompt_tokens", prompt},
          {"completion_tokens", completion},
          {"total_tokens", prompt + completion},
          {"prompt_tokens_details", {{"cached_tokens", result.cached_tokens}}},
          {"completion_tokens_details",
           {{"accepted_prediction_tokens", result.accepted_draft_tokens},
            {"rejected_prediction_tokens", result.rejected_draft_tokens}}}};
}

}  // namespace

Responder::Responder(std::string model, Tokenizer tokenizer)
    : model_(std::move(model)), tokenizer_(std::move(tokenizer)) {}

Json Responder::response(const Json& id, const ResponseShape& shape, const Result& result) const {
  Json out = {{"id", id},
              {"object", shape.endpoint == Endpoint::chat ? "chat.completion" : "text_completion"},
              {"created", std::time(nullptr)},
              {"model", model_},
              {"choices", Json::array()},
              {"usage", usage_object(result)},
              {"seed", result.seed}};
  if (shape.token_ids) out["prompt_token_ids"] = result.prompt_token_ids;
  for (std::size_t index = 0; index < result.choices.size(); ++index) {
    out["choices"].push_back(choice_object(shape, result, index, tokenizer_));
  }
  return out;
}

Json error_object(const Error& error) {
  const bool too_long = error.kind() == ErrorKind::context_length_exceeded;
  const bool callers_fault = too_long || error.kind() == ErrorKind::invalid_argument;
  const char* type = callers_fault ? "invalid_request_error" : "server_error";
  return {{"message", error.what()},
          {"type", type},
          {"code", too_long ? "context_length_exceeded" : type}};
}

}  // namespace paceline::openai
