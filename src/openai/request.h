#pragma once

#include <optional>
#include <string>
#include <vector>

#include "openai/field.h"
#include "openai/json.h"
#include "openai/reply.h"
#include "openai/tools.h"
#include "paceline/request.h"

namespace paceline::openai {

enum class Endpoint { completions, chat };

/// What a body says about its response, as opposed to its tokens.
struct ResponseShape {
  Endpoint endpoint = Endpoint::completions;
  bool logprobs = false;
  bool token_ids = false;
  bool echo = false;
  /// With `echo`, the prompt as it was written, unless that was as token ids.
  std::optional<std::string> echo_text;
  ToolOffer tool_offer;
  ReplyRules reply;  ///< Set by `fit_to_model`.
};

struct ParsedRequest {
  Request request;
  ResponseShape shape;
  std::vector<std::string> unknown_fields;  ///< They were ignored, and may be misspellings.
};

/// Whether a `prompt` is an array of prompts, and not one prompt's token ids.
bool is_prompt_list(const Field& prompt);
Prompt read_text_or_ids(const Field& prompt);

/// Reads a completions body (`prompt`) or a chat body (`messages`); absent fields take `defaults`.
/// Throws Error, naming the field, for a wrong type or a feature that Paceline lacks. Ranges are
/// left to the engine, so that every way into it has the same ones.
ParsedRequest parse_request(const Json& body, const SamplingParams& defaults = {});

}  // namespace paceline::openai
