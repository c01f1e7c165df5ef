#include "openai/request.h"

#include "openai/anthropic_request.h"
#include "openai/chat_request.h"
#include "openai/constraint.h"
#include "openai/field.h"
#include "openai/foreign_fields.h"
#include "openai/option_fields.h"
#include "openai/responses_request.h"
#include "openai/turn_fields.h"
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

Chat read_chat_settings(ObjectReader& body) {
  Chat chat;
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

Endpoint endpoint_by_prompt(ObjectReader& body) {
  const bool has_messages = static_cast<bool>(body.take("messages"));
  if (has_messages == static_cast<bool>(body.take("prompt"))) {
    fail(ErrorKind::invalid_argument, "{}",
         has_messages ? "give prompt or messages, not both" : "a request needs prompt or messages");
  }
  return has_messages ? Endpoint::chat : Endpoint::completions;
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

void read_completion(ObjectReader& body, ParsedRequest& parsed) {
  Request& request = parsed.request;
  request.prompt = read_raw_prompt(body.take("prompt"));
  request.params.logprobs = read_logprobs(body, Endpoint::completions);
  body.read("suffix", parsed.framing.suffix);
  body.read("echo", parsed.shape.echo);
  if (!parsed.shape.echo) return;
  if (!parsed.framing.suffix.empty())
    fail(ErrorKind::invalid_argument, "give echo or suffix, not both");
  request.params.prompt_logprobs = request.params.logprobs;
  if (const auto* text = std::get_if<std::string>(&request.prompt)) parsed.shape.echo_text = *text;
}

void read_chat_options(ObjectReader& body, ParsedRequest& parsed) {
  parsed.request.params.logprobs = read_logprobs(body, Endpoint::chat);
}

/// How one API words a conversation, and the options that it has its own names for.
struct Wording {
  chat::Conversation (*read_conversation)(ObjectReader&);
  void (*read_options)(ObjectReader&, ParsedRequest&);
};

Wording wording_of(Endpoint endpoint) {
  if (endpoint == Endpoint::responses) return {read_responses_conversation, read_responses_options};
  if (endpoint == Endpoint::messages) return {read_anthropic_conversation, read_anthropic_options};
  return {read_chat_conversation, read_chat_options};
}

void read_conversation(ObjectReader& body, ParsedRequest& parsed) {
  const Wording wording = wording_of(parsed.shape.endpoint);
  chat::Conversation& conversation = parsed.conversation.emplace(wording.read_conversation(body));
  body.read("tool_prompt", conversation.may_describe_tools);
  Chat& chat = parsed.request.prompt.emplace<Chat>(read_chat_settings(body));
  read_thinking(body, conversation, chat, parsed.request.params);
  wording.read_options(body, parsed);
  for (const char* name : {"echo", "suffix"}) {
    if (const Field field = body.take(name); field && !field.is_one_of(R"([false, ""])")) {
      fail(ErrorKind::invalid_argument, "{} works with prompt, not with messages", name);
    }
  }
}

std::string read_prediction(const Field& prediction) {
  read_one_of(prediction["type"], {"content"});
  return read_text(prediction["content"], {"text"});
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

ParsedRequest parse_request(const Json& body, const SamplingParams& defaults, Endpoint endpoint) {
  ObjectReader reader(Field(&body, ""));
  if (endpoint <= Endpoint::chat) endpoint = endpoint_by_prompt(reader);
  ParsedRequest parsed{.request = {.params = defaults}, .shape = {.endpoint = endpoint}};
  Request& request = parsed.request;
  read_params(reader, request.params);
  (endpoint == Endpoint::completions ? read_completion : read_conversation)(reader, parsed);
  reader.read("cache_salt", request.cache_salt);
  if (const Field prediction = reader.take("prediction")) {
    request.prediction = read_prediction(prediction);
  }
  reader.read("add_special_tokens", parsed.framing.add_special_tokens);
  reader.read("return_token_ids", parsed.shape.token_ids);
  if (const Field skips = reader.take("skip_special_tokens"))
    parsed.shape.special_tokens = !skips.as_bool();
  parsed.shape.logprobs = request.params.logprobs.has_value();
  parsed.unknown_fields = check_foreign_fields(reader);
  return parsed;
}

}  // namespace paceline::openai
