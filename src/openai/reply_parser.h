#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace paceline::openai {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";
inline constexpr std::string_view kHermesOpen = "<tool_call>";
inline constexpr std::string_view kHermesClose = "</tool_call>";
inline constexpr std::string_view kLlamaOpen = "<|python_tag|>";
inline constexpr std::string_view kMistralOpen = "[TOOL_CALLS]";

inline constexpr std::size_t kMaxToolNameBytes = 128;

enum class Thinking {
  never,
  if_opened,  ///< The reply may start with a think-block.
  already,    ///< The template has opened one.
};

/// What to look for in a reply.
struct ReplySyntax {
  Thinking thinking = Thinking::never;
  std::vector<std::string> tools;  ///< A call to any other name is just text.
  bool parallel_calls = true;      ///< Without, the reply ends with its first call.
};

/// Some more of a reply.
struct ReplyDelta {
  enum class Kind {
    reasoning,
    content,
    call,       ///< A call begins, and `text` is its function's name.
    arguments,  ///< Of the latest call.
  };

  Kind kind;
  std::string text;
};

/// Sorts a model's text into reasoning, content and tool calls as it comes. It knows
///
///     Hermes, Qwen   <tool_call>{"name": "f", "arguments": {...}}</tool_call>
///     Llama 3        {"name": "f", "parameters": {...}}, first or after <|python_tag|>
///     Mistral        [TOOL_CALLS][{"name": "f", "arguments": {...}}]  or  [TOOL_CALLS]f[ARGS]{...}
///
/// and what only looked like a call comes out as content. It takes one byte at a time, so how the
/// text was split cannot matter. Given whole characters, it gives whole characters.
class ReplyParser {
 public:
  explicit ReplyParser(ReplySyntax syntax);

  void feed(std::string_view text);
  /// Marks the end of the text, and lets go of what was held back.
  void finish();
  std::vector<ReplyDelta> take_deltas();
  /// Whether there are calls, and none of them was left unfinished.
  bool has_whole_calls() const { return calls_ > 0 && !is_cut_; }

 private:
  enum class State {
    start,
    reasoning,
    content,
    opened,     ///< After a tag that announces a call.
    bare_name,  ///< In Mistral's newer form, before the arguments.
    head,       ///< In a call's object, before its arguments.
    arguments,
    tail,  ///< In a call's object, after its arguments.
    after_call,
    done,
  };

  /// Follows strings and brackets, which is enough to see where a JSON value ends.
  struct JsonDepth {
    int depth = 0;
    bool in_string = false;
    bool escaped = false;

    void take(char c);
  };

  void take(char c);
  void take_at_start(char c);
  void take_in_reasoning(char c);
  void take_in_content(char c);
  void take_after_opening(char c);
  void take_in_bare_name(char c);
  void take_in_head(char c);
  void take_in_call(char c);
  void take_after_call(char c);

  bool is_tool(std::string_view name) const;
  bool begin_whole_call(std::string_view object);
  void begin_call(std::string_view name);
  void end_call();
  void give_up_call();
  void give_up_call_at(char c);
  void enter(State state);
  void emit(ReplyDelta::Kind kind, std::string_view text);

  ReplySyntax syntax_;
  State state_;
  std::string held_;             ///< Blanks, or what may be a call: content unless a call follows.
  std::string tag_;              ///< After `held_`, the start of what may be a tag.
  std::size_t call_offset_ = 0;  ///< Where in `held_` the call's own text starts.
  JsonDepth json_;
  int arguments_depth_ = 0;  ///< The depth that the arguments close to.
  bool may_stream_ = false;  ///< The first object inside this call is yet to come.
  bool has_text_ = false;    ///< The reasoning, or after it the content, is more than blanks.
  bool drops_blanks_ = false;
  bool is_cut_ = false;
  int calls_ = 0;
  std::vector<ReplyDelta> deltas_;
};

}  // namespace paceline::openai
