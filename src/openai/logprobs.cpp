#include "openai/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/unicode.h"

namespace paceline::openai {
namespace {

Json chat_token(const TokenLogprob& token, const Tokenizer& tokenizer) {
  const std::string bytes = tokenizer.token_bytes(token.token);
  return {{"token", token_label(bytes)},
          {"logprob", finite_logprob(token.logprob)},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

/// The logprobs of a completion, which are four parallel arrays.
class CompletionLogprobs {
 public:
  CompletionLogprobs(const Tokenizer& tokenizer, std::int64_t& offset)
      : tokenizer_(tokenizer), offset_(offset) {}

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
  std::int64_t& offset_;
  Json tokens_ = Json::array();
  Json logprobs_ = Json::array();
  Json tops_ = Json::array();
  Json offsets_ = Json::array();
};

}  // namespace

double finite_logprob(double logprob) { return std::isfinite(logprob) ? logprob : -9999.0; }

std::string token_label(const std::string& bytes) {
  if (!find_invalid_utf8(bytes)) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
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

Json completion_logprobs(std::span<const PositionLogprobs> positions, std::int64_t& text_offset,
                         const Tokenizer& tokenizer) {
  CompletionLogprobs logprobs(tokenizer, text_offset);
  for (const PositionLogprobs& position : positions) logprobs.add(position);
  return logprobs.take();
}

Json echoed_logprobs(const Result& result, std::string_view prompt_text, const Choice& choice,
                     const Tokenizer& tokenizer) {
  std::int64_t text_offset = 0;
  CompletionLogprobs logprobs(tokenizer, text_offset);
  logprobs.add_prompt(result, prompt_text);
  for (const PositionLogprobs& position : choice.logprobs) logprobs.add(position);
  return logprobs.take();
}

}  // namespace paceline::openai
