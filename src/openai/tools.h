#pragma once

#include <string>

#include "chat/conversation.h"
#include "openai/field.h"

// Each throws Error, naming the field.

namespace paceline::openai {

inline constexpr std::size_t kMaxTools = 1024;

/// What becomes of tools that only a hosted service could run, such as a web search.
enum class HostedTools { refused, left_out };

/// Adds the function whose name, description and `strict` are members of `function`.
void add_function(const Field& function, const Field& parameters, chat::Conversation& conversation);

/// Adds a list of tools, which may be absent, in the shapes of Chat Completions and Responses.
void read_tools(const Field& list, HostedTools hosted, chat::Conversation& conversation);
/// Reads `tool_choice` and `parallel_tool_calls`, in the same shapes.
void read_tool_choice(ObjectReader& body, chat::Conversation& conversation);

/// Requires a call. `choice` is to blame if there are no tools.
void require_any_call(const Field& choice, chat::Conversation& conversation);
/// Requires one call, to the tool that `reference` names.
void require_call_to(const Field& reference, chat::Conversation& conversation);

/// What the model knows a tool as, given an object with its `name` and perhaps its `namespace`.
std::string shown_name(const Field& reference, const chat::Conversation& conversation);

}  // namespace paceline::openai
