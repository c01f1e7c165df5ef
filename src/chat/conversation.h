#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// What every API's request comes to. Nothing here depends on the API, or on the model.

namespace paceline::chat {

inline constexpr std::size_t kMaxToolNameBytes = 128;
/// The one argument of a tool that takes free text.
inline constexpr const char* kTextArgument = "input";
inline constexpr const char* kNoParameters = R"({"type":"object","properties":{}})";

struct Tool {
  std::string name;  ///< As the model sees it.
  std::string description;
  std::string parameters;  ///< The JSON schema of an object.
  bool strict = false;     ///< Better to refuse the request than to leave a keyword unenforced.
  bool takes_text = false;
  bool is_callable = true;  ///< One that is not is still shown, so the prompt stays the same.
  /// The client's namespace for it, if any, and its name there.
  std::string group;
  std::string name_in_group;
};

struct ToolCall {
  std::string name;
  std::string arguments;  ///< In a Turn, always a JSON object.
  std::string id;
};

struct Turn {
  std::string role;  ///< system, developer, user, assistant or tool.
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;     ///< Of the call that a tool's turn answers.
  std::string extra_json;  ///< An object of further fields for the template, or empty.

  bool is_system() const { return role == "system" || role == "developer"; }
};

struct Conversation {
  std::vector<Turn> turns;
  std::vector<Tool> tools;
  bool must_call = false;
  bool parallel_calls = true;
  bool may_describe_tools = true;  ///< In our own words, to a template that has none for them.
  bool wants_thinking = false;     ///< Without saying how much.
};

/// Puts `gap` between the two if neither is empty.
inline void append_text(std::string& text, std::string_view gap, std::string_view more) {
  if (!text.empty() && !more.empty()) text += gap;
  text += more;
}

}  // namespace paceline::chat
