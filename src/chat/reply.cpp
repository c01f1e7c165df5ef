#include "chat/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace paceline::chat {

void Reply::add(const Event& event) {
  switch (event.kind) {
    case Event::Kind::reasoning:
      reasoning += event.text;
      break;
    case Event::Kind::content:
      content += event.text;
      break;
    case Event::Kind::call:
      calls.push_back({.name = event.text});
      break;
    case Event::Kind::arguments:
      calls.back().arguments += event.text;
      break;
  }
}

ReplyReader::ReplyReader(const ReplyRules& rules) : parser_(rules.syntax) {
  if (rules.specials) restorer_.emplace(*rules.specials, rules.continues_prompt);
}

std::vector<Event> ReplyReader::read(std::string_view text, std::span<const TokenId> tokens) {
  parser_.feed(restorer_ ? restorer_->restore(text, tokens) : std::string(text));
  return take_events();
}

std::vector<Event> ReplyReader::finish(FinishDetail finish) {
  const std::string last_token = restorer_ ? restorer_->last_token() : "";
  const bool is_end_token = finish == FinishDetail::eos || finish == FinishDetail::stop_token;
  if (!is_end_token) parser_.feed(last_token);
  parser_.finish(is_end_token ? last_token : "");
  std::vector<Event> events = take_events();
  reply_.awaits_tools = parser_.has_whole_calls() && ended_by_itself(finish);
  return events;
}

std::vector<Event> ReplyReader::take_events() {
  std::vector<Event> events = parser_.take_events();
  for (const Event& event : events) reply_.add(event);
  return events;
}

Reply read_reply(const ReplyRules& rules, const Choice& choice) {
  ReplyReader reader(rules);
  reader.read(choice.text, choice.token_ids);
  reader.finish(choice.finish);
  return reader.reply();
}

bool ended_by_itself(FinishDetail finish) {
  return finish == FinishDetail::eos || finish == FinishDetail::stop_string ||
         finish == FinishDetail::stop_token;
}

std::int64_t count_reasoning_tokens(const ReplyRules& rules, const Choice& choice) {
  if (rules.syntax.thinking == Thinking::never) return 0;
  std::string text;
  std::vector<std::size_t> starts;
  for (const TokenId token : choice.token_ids) {
    starts.push_back(text.size());
    text += rules.specials->fenced(token);
  }
  const ThinkingFormat& format = rules.syntax.thinking_format;
  std::size_t begin = 0;
  if (rules.syntax.thinking == Thinking::if_opened) {
    begin = std::min(text.find_first_not_of(kBlanks), text.size());
    if (text.compare(begin, format.open.size(), format.open) != 0) return 0;
    begin += format.open.size();
  }
  const std::size_t end = std::min(text.find(format.close, begin), text.size());
  if (begin == end) return 0;
  // From the token that holds the first byte to the one that holds the last.
  return std::ranges::lower_bound(starts, end) - std::ranges::upper_bound(starts, begin) + 1;
}

std::string tool_call_id(const ReplyRules& rules, std::string_view response_id, std::size_t choice,
                         std::size_t call) {
  const std::string origin = fmt::format("{} {} {} {}", response_id, rules.turn, choice, call);
  return fmt::format("call_{:016x}", std::hash<std::string>()(origin));
}

}  // namespace paceline::chat
