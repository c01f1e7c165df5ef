#include "openai/request.h"

#include "openai/constraint.h"
#include "openai/field.h"
#include "openai/foreign_fields.h"
#include "openai/messages.h"
#include "openai/option_fields.h"
#include "options/tables.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

Prompt read_raw_prompt(Field prompt) {
  // Clients send even a single prompt as a list of prompts.
  if (is_prompt_list(prompt)) {
    if (prompt.size() > 1) {
      fail(ErrorKind::invalid_argument, "prompt is a list of {} prompts; send a request for each",
           prompt.size());
    }
    prompt = prompt.at(0);
  }
  return read_text_or_ids(prompt);
}

Chat read_chat(ObjectReader& body) {
  Chat chat{.messages = read_messages(body.take("messages"))};
  body.read("continue_final_message", chat.continue_final_message);
  body.read("parse_special_tokens", chat.parse_special_tokens);
  body.read("template_date", chat.template_date);
  if (const Field kwargs = body.take("chat_template_kwargs")) {
    if (!kwargs.is_object()) kwargs.refuse("a JSON object");
    chat.template_kwargs_json = print_json(kwargs.json());
  }
  const Field open_turn = body.take("add_generation_prompt");
  if (open_turn && open_turn.as_bool() == chat.continue_final_message) {
    open_turn.refuse("the opposite of continue_final_message");
  }
  return chat;
}

Prompt read_prompt(ObjectReader& body) {
  const bool has_messages = static_cast<bool>(body.take("messages"));
  const Field prompt = body.take("prompt");
  if (has_messages && prompt)
    fail(ErrorKind::invalid_argument, "give prompt or messages, not both");
  if (has_messages) return read_chat(body);
  if (!prompt) fail(ErrorKind::invalid_argument, "a request needs prompt or messages");
  return read_raw_prompt(prompt);
}

void read_params(ObjectReader& body, SamplingParams& params) {
  // Beam search draws nothing, so defaults that were meant for sampling must not contradict it.
  body.read("num_beams", params.num_beams);
  if (params.num_beams > 1) {
    params.temperature = params.top_p = params.min_p = std::nullopt;
    params.top_k.reset();
  }
  read_options(body, sampling_table(), params);
  read_constraint(body, params.constraint);
}

/// Chat has a switch and a count, `logprobs` and `top_logprobs`. In completions `logprobs` may be
/// the count itself.
std::optional<int> read_logprobs(ObjectReader& body, Endpoint endpoint) {
  const Field logprobs = body.take("logprobs");
  const Field top = body.take("top_logprobs");
  const int count = top ? top.as_int() : 0;
  const bool is_count = logprobs && !logprobs.is_bool() && endpoint == Endpoint::completions;
  if (logprobs && !is_count && logprobs.as_bool()) return count;
  if (count != 0) fail(ErrorKind::invalid_argument, "top_logprobs needs logprobs to be true");
  return is_count ? std::optional(logprobs.as_int()) : std::nullopt;
}

ResponseShape read_response_shape(ObjectReader& body, Request& request) {
  ResponseShape shape;
  if (std::holds_alternative<Chat>(request.prompt)) shape.endpoint = Endpoint::chat;
  request.params.logprobs = read_logprobs(body, shape.endpoint);
  shape.logprobs = request.params.logprobs.has_value();
  if (shape.endpoint == Endpoint::chat) shape.tool_offer = read_tool_offer(body);
  body.read("return_token_ids", shape.token_ids);
  body.read("echo", shape.echo);
  if (!shape.echo) return shape;

  if (shape.endpoint == Endpoint::chat) {
    fail(ErrorKind::invalid_argument, "echo works with prompt, not with messages");
  }
  request.params.prompt_logprobs = request.params.logprobs;
  if (const auto* text = std::get_if<std::string>(&request.prompt)) shape.echo_text = *text;
  return shape;
}

}  // namespace

bool is_prompt_list(const Field& prompt) {
  return prompt.is_array() && (prompt.at(0).is_string() || prompt.at(0).is_array());
}

Prompt read_text_or_ids(const Field& prompt) {
  if (prompt.is_string()) return prompt.as_string();
  if (!prompt.is_array()) prompt.refuse("a string or an array of token ids");
  return prompt.as_ints();
}

ParsedRequest parse_request(const Json& body, const SamplingParams& defaults) {
  ObjectReader reader(Field(&body, ""));
  Request request{.prompt = read_prompt(reader), .params = defaults};
  read_params(reader, request.params);
  reader.read("cache_salt", request.cache_salt);
  if (const Field prediction = reader.take("prediction"))
    request.prediction = read_prediction(prediction);
  ResponseShape shape = read_response_shape(reader, request);
  return {std::move(request), std::move(shape), check_foreign_fields(reader)};
}

}  // namespace paceline::openai
