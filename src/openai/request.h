#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "chat/reply.h"
#include "openai/field.h"
#include "openai/json.h"
#include "paceline/request.h"

namespace paceline::openai {

enum class Endpoint { completions, chat, responses, messages };

/// Their paths, in that order.
inline constexpr std::string_view kEndpointPaths[] = {"/v1/completions", "/v1/chat/completions",
                                                      "/v1/responses", "/v1/messages"};

struct StreamOptions {
  bool include_usage = false;
  bool include_drafted = false;
};

/// What a body says about its response, as opposed to its tokens.
struct ResponseShape {
  Endpoint endpoint = Endpoint::completions;
  bool logprobs = false;
  bool token_ids = false;
  bool echo = false;
  /// With `echo`, the prompt as it was written, unless that was as token ids.
  std::optional<std::string> echo_text;
  bool special_tokens = false;           ///< Whether they show in the text.
  std::optional<StreamOptions> stream;   ///< Set by `parse_call`.
  std::shared_ptr<const Json> settings;  ///< Those that a Responses object repeats.
  std::vector<std::string> stop;         ///< A Messages object says which of them it met.
  chat::ReplyRules reply;                ///< Set by `fit_to_model`.
  std::string adapter;  ///< If one was picked, its name is reported in place of the model's.
};

/// What a prompt gets around it, which takes the tokenizer.
struct Framing {
  std::optional<bool> add_special_tokens;
  std::string suffix;
};

struct ParsedRequest {
  /// Where there is a `conversation`, its Chat has no messages until `fit_to_model`.
  Request request;
  ResponseShape shape;
  std::vector<std::string> unknown_fields;  ///< They were ignored, and may be misspellings.
  std::optional<chat::Conversation> conversation;
  Framing framing;
};

/// Whether a `prompt` is an array of prompts, and not one prompt's token ids.
bool is_prompt_list(const Field& prompt);
Prompt read_text_or_ids(const Field& prompt);

/// Reads a body, whose absent fields take `defaults`. For completions and for chat, it takes either
/// kind. Throws Error, naming the field, for a wrong type or a feature that Paceline lacks. Ranges
/// are left to the engine, so that every way into it has the same ones.
ParsedRequest parse_request(const Json& body, const SamplingParams& defaults = {},
                            Endpoint endpoint = Endpoint::chat);

/// The step between reading a request and submitting it, which needs the model.
void fit_to_model(ParsedRequest& parsed, const chat::Dialect& dialect);
Prompt framed(Prompt prompt, const Framing& framing, const Tokenizer& tokenizer);

}  // namespace paceline::openai
