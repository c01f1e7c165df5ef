#include "openai/reply_parser.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/field.h"
#include "paceline/types.h"

namespace paceline::openai {
namespace {

using DeltaKind = ReplyDelta::Kind;

constexpr std::array kCallOpeners = {kHermesOpen, kLlamaOpen, kMistralOpen};

bool is_json_blank(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

bool is_opener(std::string_view tag) {
  return std::ranges::find(kCallOpeners, tag) != kCallOpeners.end();
}

bool begins_opener(std::string_view tag) {
  return std::ranges::any_of(kCallOpeners, [&](auto opener) { return opener.starts_with(tag); });
}

/// Null unless the text is a JSON object with a string as its `name`.
Json parse_named_object(std::string_view text) {
  try {
    Json object = parse_body(text);
    return Field(&object, "")["name"].is_string() ? std::move(object) : Json();
  } catch (const Error&) {
    return nullptr;
  }
}

bool is_arguments_key(std::string_view key) { return key == "arguments" || key == "parameters"; }

}  // namespace

void ReplyParser::JsonDepth::take(char c) {
  if (in_string) {
    in_string = escaped || c != '"';
    escaped = !escaped && c == '\\';
    return;
  }
  in_string = c == '"';
  if (c == '{' || c == '[') ++depth;
  if (c == '}' || c == ']') --depth;
}

ReplyParser::ReplyParser(ReplySyntax syntax)
    : syntax_(std::move(syntax)),
      state_(syntax_.thinking == Thinking::never       ? State::content
             : syntax_.thinking == Thinking::if_opened ? State::start
                                                       : State::reasoning) {}

void ReplyParser::feed(std::string_view text) {
  for (const char c : text) take(c);
}

void ReplyParser::finish() {
  is_cut_ = state_ == State::bare_name || state_ == State::head || state_ == State::arguments;
  if (state_ == State::reasoning) {
    if (!tag_.empty()) emit(DeltaKind::reasoning, held_ + tag_);
  } else if (state_ != State::after_call) {
    emit(DeltaKind::content, held_ + tag_);
  }
  enter(State::done);
}

std::vector<ReplyDelta> ReplyParser::take_deltas() { return std::exchange(deltas_, {}); }

void ReplyParser::take(char c) {
  switch (state_) {
    case State::start:
      return take_at_start(c);
    case State::reasoning:
      return take_in_reasoning(c);
    case State::content:
      return take_in_content(c);
    case State::opened:
      return take_after_opening(c);
    case State::bare_name:
      return take_in_bare_name(c);
    case State::head:
      return take_in_head(c);
    case State::arguments:
    case State::tail:
      return take_in_call(c);
    case State::after_call:
      return take_after_call(c);
    case State::done:
      return;
  }
}

void ReplyParser::take_at_start(char c) {
  (tag_.empty() && is_json_blank(c) ? held_ : tag_) += c;
  if (tag_ == kThinkOpen) {
    enter(State::reasoning);
  } else if (!kThinkOpen.starts_with(tag_)) {
    const std::string text = held_ + tag_;
    enter(State::content);
    feed(text);
  }
}

void ReplyParser::take_in_reasoning(char c) {
  if (kThinkClose.starts_with(tag_ + c)) {
    if ((tag_ += c) != kThinkClose) return;
    enter(State::content);
    has_text_ = false;
    drops_blanks_ = true;
  } else if (tag_.empty() && is_json_blank(c)) {
    if (has_text_) held_ += c;
  } else {
    const bool was_in_tag = !tag_.empty();
    emit(DeltaKind::reasoning, held_ + (was_in_tag ? tag_ : std::string(1, c)));
    enter(State::reasoning);
    has_text_ = true;
    if (was_in_tag) take(c);
  }
}

void ReplyParser::take_in_content(char c) {
  if (drops_blanks_ && is_json_blank(c)) return;
  drops_blanks_ = false;
  if (syntax_.tools.empty()) return emit(DeltaKind::content, {&c, 1});

  if (begins_opener(tag_ + c)) {
    if (!is_opener(tag_ += c)) return;
    held_ += std::exchange(tag_, {});
    state_ = State::opened;
  } else if (!has_text_ && (tag_.empty() ? c == '{' : tag_ == "[")) {
    held_ += std::exchange(tag_, {});  // Without a tag, only a reply's first words can be a call.
    state_ = State::opened;
    take(c);
  } else if (tag_.empty() && is_json_blank(c)) {
    held_ += c;
  } else if (tag_.empty()) {
    held_ += c;
    give_up_call();
  } else {
    give_up_call_at(c);
  }
}

void ReplyParser::take_after_opening(char c) {
  call_offset_ = held_.size();
  if (c == '{') {
    state_ = State::head;
    json_ = {};
    may_stream_ = true;
    take(c);
  } else if (is_json_blank(c) || (c == '[' && !held_.ends_with('['))) {
    held_ += c;
  } else if (held_.ends_with(kMistralOpen)) {
    state_ = State::bare_name;
    take(c);
  } else {
    give_up_call_at(c);
  }
}

// Between the name and the arguments come tags, such as [CALL_ID]a1b2c3d4e[ARGS].
void ReplyParser::take_in_bare_name(char c) {
  const std::string_view text = std::string_view(held_).substr(call_offset_);
  const std::string name(text.substr(0, text.find('[')));
  if (c == '{' && is_tool(name)) {
    begin_call(name);
    json_ = {};
    arguments_depth_ = 0;
    take(c);
  } else if (c == '{' || is_json_blank(c) || text.size() > 2 * kMaxToolNameBytes) {
    give_up_call_at(c);
  } else {
    held_ += c;
  }
}

void ReplyParser::take_in_head(char c) {
  json_.take(c);
  // Where the name comes first, as it nearly always does, the arguments need not be waited for.
  if (json_.depth == 2 && std::exchange(may_stream_, false) && c == '{') {
    const Json head = parse_named_object(held_.substr(call_offset_) + "0}");
    if (!head.is_null() && is_tool(head["name"].get<std::string>()) &&
        is_arguments_key(std::prev(head.end()).key())) {
      begin_call(head["name"].get<std::string>());
      arguments_depth_ = 1;
      return emit(DeltaKind::arguments, "{");
    }
  }
  held_ += c;
  if (json_.depth > 0) return;
  if (begin_whole_call(std::string_view(held_).substr(call_offset_))) {
    end_call();
  } else {
    give_up_call();
  }
}

void ReplyParser::take_in_call(char c) {
  if (state_ == State::tail && c == '<' && !json_.in_string) {  // The last brace was forgotten.
    end_call();
    return take(c);
  }
  json_.take(c);
  if (state_ == State::arguments) emit(DeltaKind::arguments, {&c, 1});
  if (json_.depth == arguments_depth_) state_ = State::tail;
  if (json_.depth == 0) end_call();
}

void ReplyParser::take_after_call(char c) {
  if (kHermesClose.starts_with(tag_ + c)) {
    if ((tag_ += c) == kHermesClose) enter(State::after_call);
  } else if (tag_.empty() && (is_json_blank(c) || c == ',' || c == ';' || c == ']' || c == '}')) {
    return;
  } else {
    const std::string text = tag_ + c;
    enter(State::content);
    has_text_ = false;
    feed(text);
  }
}

bool ReplyParser::is_tool(std::string_view name) const {
  return std::ranges::find(syntax_.tools, name) != syntax_.tools.end();
}

bool ReplyParser::begin_whole_call(std::string_view object) {
  const Json call = parse_named_object(object);
  if (call.is_null() || !is_tool(call["name"].get<std::string>())) return false;
  std::string arguments = "{}";
  for (const auto& [key, value] : Field(&call, "").members()) {
    if (!is_arguments_key(key)) continue;
    arguments = value.is_string() ? value.as_string() : print_json(value.json());
  }
  begin_call(call["name"].get<std::string>());
  emit(DeltaKind::arguments, arguments);
  return true;
}

void ReplyParser::begin_call(std::string_view name) {
  deltas_.push_back({DeltaKind::call, std::string(name)});
  ++calls_;
  enter(State::arguments);
}

void ReplyParser::end_call() { enter(syntax_.parallel_calls ? State::after_call : State::done); }

void ReplyParser::give_up_call() {
  emit(DeltaKind::content, held_ + tag_);
  enter(State::content);
  has_text_ = true;
}

void ReplyParser::give_up_call_at(char c) {
  give_up_call();
  take(c);
}

void ReplyParser::enter(State state) {
  state_ = state;
  held_.clear();
  tag_.clear();
}

void ReplyParser::emit(DeltaKind kind, std::string_view text) {
  if (text.empty()) return;
  if (deltas_.empty() || deltas_.back().kind != kind) deltas_.push_back({kind, {}});
  deltas_.back().text += text;
}

}  // namespace paceline::openai
