#include "openai/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "openai/response.h"

namespace paceline::openai {

void Reply::add(const ReplyDelta& delta) {
  switch (delta.kind) {
    case ReplyDelta::Kind::reasoning:
      reasoning += delta.text;
      break;
    case ReplyDelta::Kind::content:
      content += delta.text;
      break;
    case ReplyDelta::Kind::call:
      calls.push_back({.name = delta.text});
      break;
    case ReplyDelta::Kind::arguments:
      calls.back().arguments += delta.text;
      break;
  }
}

std::vector<ReplyDelta> ReplyReader::read(std::string_view text, std::span<const TokenId> tokens) {
  const std::vector<TokenId>& hidden = rules_->hidden_tags;
  for (const TokenId token : hidden.empty() ? tokens.first(0) : tokens) {
    if (std::ranges::find(hidden, token) == hidden.end()) {
      shown_tokens_.push_back(token);
    } else {
      const Tokenizer& tokenizer = *rules_->tokenizer;
      tags_.emplace_back(tokenizer.decode(shown_tokens_).size(), tokenizer.token_bytes(token));
    }
  }
  // Text lags behind its tokens while it may be the start of a stop string.
  for (; !tags_.empty() && tags_.front().first <= bytes_read_ + text.size(); tags_.pop_front()) {
    const std::size_t before = std::max(tags_.front().first, bytes_read_) - bytes_read_;
    parser_.feed(text.substr(0, before));
    parser_.feed(tags_.front().second);
    text.remove_prefix(before);
    bytes_read_ += before;
  }
  parser_.feed(text);
  bytes_read_ += text.size();
  return take_deltas();
}

std::vector<ReplyDelta> ReplyReader::finish(FinishDetail finish) {
  parser_.finish();
  reply_.awaits_tools = parser_.has_whole_calls() && ended_by_itself(finish);
  return take_deltas();
}

std::vector<ReplyDelta> ReplyReader::take_deltas() {
  std::vector<ReplyDelta> deltas = parser_.take_deltas();
  for (const ReplyDelta& delta : deltas) reply_.add(delta);
  return deltas;
}

Reply read_reply(const ReplyRules& rules, const Choice& choice) {
  ReplyReader reader(rules);
  reader.read(choice.text, choice.token_ids);
  reader.finish(choice.finish);
  return reader.reply();
}

std::string tool_call_id(const ReplyRules& rules, std::string_view response_id, std::size_t choice,
                         std::size_t call) {
  const std::string origin = fmt::format("{} {} {} {}", response_id, rules.turn, choice, call);
  return fmt::format("call_{:016x}", std::hash<std::string>()(origin));
}

}  // namespace paceline::openai
