#include "chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "chat/special_tokens.h"
#include "support/json_file.h"

namespace paceline::chat {
namespace {

using Kind = Event::Kind;
using Match = MarkerMatch::State;

/// Blanks could make a call's markers endless, and they are matched afresh at each byte.
constexpr std::size_t kMaxMarkerBytes = 512;

MarkerMatch& then_head(MarkerMatch& match, const CallFormat& format, std::span<const Tool> tools) {
  return match.then_any(format.before_name).then_name(tools, format.after_name);
}

/// Null unless it is an object.
Json parse_arguments(const std::string& text) {
  try {
    Json arguments = parse_json(text, "the arguments");
    return arguments.is_object() ? std::move(arguments) : Json();
  } catch (const Error&) {
    return nullptr;
  }
}

std::string text_argument(const std::string& arguments) {
  Json object = parse_arguments(arguments);
  return object[kTextArgument].is_string() ? object[kTextArgument].get<std::string>() : arguments;
}

}  // namespace

const Tool* ReplySyntax::find_tool(std::string_view name) const {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

ReplyParser::ReplyParser(const ReplySyntax& syntax)
    : syntax_(&syntax),
      markers_(syntax.thinking_format.silent),
      state_(syntax.thinking == Thinking::if_opened ? State::start : State::content),
      shows_special_tokens_(syntax.shows_special_tokens) {
  for (const CallFormat& format : syntax.formats) {
    markers_.insert(markers_.end(), format.open.begin(), format.open.end());
    markers_.push_back(format.handover);
  }
  std::erase(markers_, "");
  if (syntax.thinking == Thinking::already) begin_text(State::reasoning);
}

void ReplyParser::feed(std::string_view text) {
  for (const char c : text) take(c);
}

void ReplyParser::finish(std::string_view end_token) {
  if (!end_token.empty() && state_ != State::arguments) {
    shows_special_tokens_ = false;
    feed(end_token);
  }
  is_cut_ = state_ == State::arguments || (state_ == State::head && !opening_.empty());
  if (state_ == State::head) say(Kind::content, opening_);
  if (state_ == State::arguments && !is_trusted_) say(Kind::content, call_text_);
  if (state_ == State::reasoning) {
    say(Kind::reasoning, pending_);
  } else if (state_ != State::tail && state_ != State::done) {
    say(Kind::content, pending_);
    emit(Kind::content, blanks_);
  }
  state_ = State::done;
}

std::vector<Event> ReplyParser::take_events() { return std::exchange(events_, {}); }

void ReplyParser::take(char c) {
  switch (state_) {
    case State::start:
      return take_at_start(c);
    case State::reasoning:
      return take_in_reasoning(c);
    case State::content:
      return take_in_content(c);
    case State::head:
      return take_in_head(c);
    case State::arguments:
      return take_in_arguments(c);
    case State::tail:
      pending_ += c;
      return match_tail();
    case State::after_group:
      return take_after_group(c);
    case State::done:
      return;
  }
}

void ReplyParser::take_at_start(char c) {
  const std::string& open = syntax_->thinking_format.open;
  (pending_.empty() && is_blank(c) ? blanks_ : pending_) += c;
  if (pending_ == open) {
    begin_text(State::reasoning);
  } else if (!open.starts_with(pending_)) {
    read_again(State::content, std::exchange(blanks_, {}) + pending_);
  }
}

void ReplyParser::take_in_reasoning(char c) {
  const std::string& close = syntax_->thinking_format.close;
  if (ends_marker(c, {&close, 1}, Kind::reasoning)) begin_text(State::content);
}

void ReplyParser::take_in_content(char c) {
  if (has_text_ && !syntax_->calls_after_text)
    return say(Kind::content, std::exchange(pending_, {}) + c);
  if (pending_.empty() && !is_blank(c) && std::exchange(may_be_bare_call_, false)) {
    opening_.clear();
    return read_again(State::head, {c});
  }
  if (!ends_marker(c, markers_, Kind::content)) return;
  opening_ = std::exchange(pending_, {});
  const auto opens = [&](const CallFormat& one) { return std::ranges::count(one.open, opening_); };
  if (std::ranges::any_of(syntax_->formats, opens)) state_ = State::head;
}

void ReplyParser::take_in_head(char c) {
  pending_ += c;
  bool may_match = false;
  for (const CallFormat& format : syntax_->formats) {
    if (std::ranges::count(format.open, opening_) == 0) continue;
    MarkerMatch match(pending_);
    then_head(match.then(format.lead), format, syntax_->tools);
    may_match |= match.state() == Match::partial;
    if (match.state() != Match::whole) continue;
    format_ = &format;
    is_trusted_ = syntax_->has_grammar && format_ == &syntax_->formats.front();
    if (is_trusted_ && opening_.empty() && syntax_->calls_after_text) {
      is_trusted_ = std::ranges::count(call_triggers(format, {match.tool(), 1}), pending_) > 0;
    }
    // Nothing here could check a strict tool's arguments.
    if (!is_trusted_ && match.tool()->strict) continue;
    call_text_ = opening_;
    return begin_call(match);
  }
  if (may_match && pending_.size() < kMaxMarkerBytes) return;
  say(Kind::content, opening_);
  read_again(State::content, std::string(pending_));
}

void ReplyParser::begin_call(const MarkerMatch& head) {
  tool_ = head.tool();
  argument_reader_ = make_argument_reader(format_->arguments, *tool_);
  arguments_.clear();
  call_text_ += pending_.substr(0, pending_.size() - head.rest().size());
  if (is_trusted_) {
    blanks_.clear();
    emit(Kind::call, tool_->name);
  }
  read_again(State::arguments, std::string(head.rest()));
}

void ReplyParser::take_in_arguments(char c) {
  if (!is_trusted_) call_text_ += c;
  std::string json;
  const std::optional<std::string> leftover = argument_reader_->take(c, json);
  for (const char byte : json) {
    if (!hides(byte, false)) arguments_ += byte;
  }
  if (is_trusted_ && !tool_->takes_text) emit(Kind::arguments, std::exchange(arguments_, {}));
  if (leftover) end_arguments(*leftover);
}

void ReplyParser::end_arguments(const std::string& leftover) {
  in_special_token_ = false;
  if (!is_trusted_) {
    if (tool_->strict || parse_arguments(arguments_).is_null()) {
      say(Kind::content, call_text_);
      return read_again(State::content, {});
    }
    emit(Kind::call, tool_->name);
  }
  emit(Kind::arguments, tool_->takes_text ? text_argument(arguments_) : arguments_);
  ++calls_;
  begin_text(syntax_->parallel_calls ? State::tail : State::done);
  pending_ = leftover;
  if (state_ == State::tail) match_tail();
}

void ReplyParser::match_tail() {
  MarkerMatch next(pending_);
  next.then_any(format_->after_arguments);
  MarkerMatch end = next;
  end.then(format_->close);
  // Without a grammar, a model may forget the call's last brace, or the group's end.
  if (end.state() == Match::failed) end = MarkerMatch(pending_).then(format_->close);
  if (end.state() == Match::whole) {
    return read_again(State::after_group, std::string(end.rest()));
  }
  if (format_->separator) then_head(next.then(*format_->separator), *format_, syntax_->tools);
  if (format_->separator && next.state() == Match::whole) {
    call_text_.clear();
    return begin_call(next);
  }
  const bool may_match =
      end.state() == Match::partial || (format_->separator && next.state() == Match::partial);
  if (may_match && pending_.size() < kMaxMarkerBytes) return;
  MarkerMatch rest(pending_);
  const bool has_end = rest.then_any(format_->after_arguments).state() == Match::whole;
  read_again(State::after_group, std::string(has_end ? rest.rest() : pending_));
}

void ReplyParser::take_after_group(char c) {
  if (is_blank(c) || format_->between_groups.value_or("").find(c) != std::string::npos) return;
  read_again(State::content, {c});
}

/// Says all that cannot be the start of a marker. If one has just ended, it is in `pending_`.
bool ReplyParser::ends_marker(char c, std::span<const std::string> markers, Kind kind) {
  for (pending_ += c; !pending_.empty(); pending_.erase(0, 1)) {
    if (std::ranges::count(markers, pending_) > 0) return true;
    const auto has_begun = [&](const std::string& marker) { return marker.starts_with(pending_); };
    if (std::ranges::any_of(markers, has_begun)) break;
    say(kind, {pending_.data(), 1});
  }
  return false;
}

void ReplyParser::begin_text(State state) {
  state_ = state;
  pending_.clear();
  blanks_.clear();
  has_text_ = false;
  drops_blanks_ = may_be_bare_call_ = true;
}

void ReplyParser::read_again(State state, const std::string& text) {
  state_ = state;
  pending_.clear();
  feed(text);
}

bool ReplyParser::hides(char c, bool shows_special_tokens) {
  if (c != kSpecialBegins && c != kSpecialEnds) return in_special_token_ && !shows_special_tokens;
  in_special_token_ = c == kSpecialBegins;
  return true;
}

void ReplyParser::say(Kind kind, std::string_view text) {
  const bool may_end_here = kind == Kind::reasoning || !syntax_->tools.empty();
  for (const char c : text) {
    if (hides(c, shows_special_tokens_) || (is_blank(c) && drops_blanks_ && !has_text_)) continue;
    blanks_ += c;
    has_text_ |= !is_blank(c);
    if (!is_blank(c) || !may_end_here) emit(kind, std::exchange(blanks_, {}));
  }
}

void ReplyParser::emit(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (kind == Kind::call || events_.empty() || events_.back().kind != kind) {
    events_.push_back({kind, {}});
  }
  events_.back().text += text;
}

}  // namespace paceline::chat
