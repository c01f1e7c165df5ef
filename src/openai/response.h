#pragma once

#include <string>

#include "openai/json.h"
#include "openai/request.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// Writes one model's results as OpenAI's response objects, with Paceline's extra fields.
class Responder {
 public:
  /// `model` is the name that responses report.
  Responder(std::string model, Tokenizer tokenizer);

  /// The whole answer, in the form of the shape's endpoint.
  Json response(const Json& id, const ResponseShape& shape, const Result& result) const;

 private:
  std::string model_;
  Tokenizer tokenizer_;
};

/// Clients know only OpenAI's reasons; `finish_detail` tells the rest.
std::string_view finish_reason(FinishDetail detail);
/// Adds how a choice ended to its object.
void add_ending(Json& out, const Choice& choice, const chat::Reply& reply);
/// An element of a chat message's `tool_calls`.
Json tool_call_object(std::string_view id, const chat::ToolCall& call,
                      const chat::ReplyRules& rules);

/// The token counts of one result or several.
struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t completion_tokens = 0;
  std::int64_t accepted_draft_tokens = 0;
  std::int64_t rejected_draft_tokens = 0;
  std::int64_t reasoning_tokens = 0;  ///< Of the completion's.

  Usage& add(const Result& result, const chat::ReplyRules& rules = {});
};

Json usage_object(const Usage& usage);

/// The value of an `error` field.
Json error_object(const Error& error);

}  // namespace paceline::openai
