#pragma once

#include <string>
#include <vector>

#include "openai/field.h"

namespace paceline::openai {

inline constexpr std::size_t kMaxTools = 1024;

struct Tool {
  std::string name;
  std::string definition;  ///< JSON, in the chat API's shape, which is what templates expect.
};

/// The tools that a request lets the model call.
struct ToolOffer {
  std::vector<Tool> tools;
  /// Those of which one must be called; empty if the model may choose.
  std::vector<Tool> required;
  bool parallel_calls = true;
  bool may_describe = true;  ///< `tool_prompt`.
};

/// Reads `tools`, `tool_choice`, `parallel_tool_calls` and `tool_prompt`, in the shapes of both the
/// chat and the Responses API. Throws Error, naming the field.
ToolOffer read_tool_offer(ObjectReader& body);

/// The JSON schema of a call to one of `tools`, with its arguments under `arguments_key`.
std::string call_schema(const std::vector<Tool>& tools, const std::string& arguments_key);

}  // namespace paceline::openai
