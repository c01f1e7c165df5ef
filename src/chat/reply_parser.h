#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/arguments.h"
#include "chat/conversation.h"
#include "chat/formats.h"
#include "chat/markers.h"

namespace paceline::chat {

enum class Thinking {
  never,
  if_opened,  ///< The reply may start with it.
  already,    ///< The prompt has opened it.
};

/// What to look for in a reply. The default takes all of the text for content.
struct ReplySyntax {
  Thinking thinking = Thinking::never;
  ThinkingFormat thinking_format;
  std::vector<Tool> tools;          ///< A call to any other name is just text.
  std::vector<CallFormat> formats;  ///< The model's own comes first.
  /// A grammar holds calls in the model's own form, so they are passed on as they come. Any other
  /// waits until it has proved well formed.
  bool has_grammar = false;
  bool parallel_calls = true;    ///< Without, the reply ends with its first call.
  bool calls_after_text = true;  ///< Without, a reply is either calls or text.
  bool shows_special_tokens = false;

  const Tool* find_tool(std::string_view name) const;
};

/// Some more of a reply. Every API's answer is written from these.
struct Event {
  enum class Kind {
    reasoning,
    content,
    call,       ///< A call begins, and `text` is its tool's name.
    arguments,  ///< Of the latest call: JSON, or for a tool that takes text, that text.
  };

  Kind kind;
  std::string text;
};

/// Sorts a model's text into events as it comes; what only looked like a call is content. It takes
/// one byte at a time, so how the text was split cannot matter. Given whole characters, it gives
/// whole characters. The syntax must outlive it.
class ReplyParser {
 public:
  explicit ReplyParser(const ReplySyntax& syntax);

  void feed(std::string_view text);
  /// Lets go of what was held back. An `end_token` may finish a marker, and is never shown.
  void finish(std::string_view end_token = {});
  std::vector<Event> take_events();
  /// Whether there are calls, and none of them was left unfinished.
  bool has_whole_calls() const { return calls_ > 0 && !is_cut_; }

 private:
  enum class State {
    start,
    reasoning,
    content,
    head,  ///< From a group's opening to its first arguments.
    arguments,
    tail,  ///< From there to the next arguments, or to the group's end.
    after_group,
    done,
  };

  void take(char c);
  void take_at_start(char c);
  void take_in_reasoning(char c);
  void take_in_content(char c);
  void take_in_head(char c);
  void take_in_arguments(char c);
  void take_after_group(char c);

  bool ends_marker(char c, std::span<const std::string> markers, Event::Kind kind);
  void begin_call(const MarkerMatch& head);
  void end_arguments(const std::string& leftover);
  void match_tail();
  void begin_text(State state);
  void read_again(State state, const std::string& text);
  bool hides(char c, bool shows_special_tokens);
  void say(Event::Kind kind, std::string_view text);
  void emit(Event::Kind kind, std::string_view text);

  const ReplySyntax* syntax_;
  std::vector<std::string> markers_;  ///< All that content is searched for.
  State state_;
  std::string pending_;  ///< What may be the start of a marker.
  std::string blanks_;   ///< Before it. They are text only if more text follows.
  bool has_text_ = false;
  bool drops_blanks_ = false;
  bool may_be_bare_call_ = true;
  bool in_special_token_ = false;
  bool shows_special_tokens_;

  std::string opening_;  ///< Of the group.
  const CallFormat* format_ = nullptr;
  const Tool* tool_ = nullptr;
  std::unique_ptr<ArgumentReader> argument_reader_;
  bool is_trusted_ = false;  ///< A grammar holds this call.
  std::string call_text_;    ///< Of a call that may yet prove to be content.
  std::string arguments_;    ///< Those not passed on yet.
  int calls_ = 0;
  bool is_cut_ = false;
  std::vector<Event> events_;
};

}  // namespace paceline::chat
