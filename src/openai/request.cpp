#include "openai/request.h"

#include <charconv>

#include "openai/constraint.h"
#include "openai/field.h"
#include "openai/foreign_fields.h"
#include "openai/messages.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

std::vector<TokenId> read_token_ids(const Field& list) {
  std::vector<TokenId> ids(list.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = list.at(i).as_int();
  return ids;
}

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

void read_beam_search(ObjectReader& body, SamplingParams& params) {
  body.read("num_beams", params.num_beams);
  body.read("num_beam_groups", params.num_beam_groups);
  body.read("diversity_penalty", params.diversity_penalty);
  body.read("length_penalty", params.length_penalty);
  if (const Field early = body.take("early_stopping")) {
    if (!early.is_one_of(R"([true, false, "never"])")) early.refuse("true, false or 'never'");
    params.early_stopping = early.is_string() ? EarlyStopping::never
                            : early.as_bool() ? EarlyStopping::when_enough
                                              : EarlyStopping::heuristic;
  }
}

void read_sampling(ObjectReader& body, SamplingParams& params) {
  // Beam search draws nothing, so defaults that were meant for sampling must not contradict it.
  if (params.num_beams > 1) {
    params.temperature = params.top_p = params.min_p = std::nullopt;
    params.top_k.reset();
  }
  body.read("n", params.n);
  body.read("seed", params.seed);
  body.read("temperature", params.temperature);
  body.read("top_k", params.top_k);
  body.read("top_p", params.top_p);
  body.read("min_p", params.min_p);
  if (const Field ties = body.take("top_k_ties")) {
    if (!ties.is_one_of(R"(["keep", "exact"])")) ties.refuse("'keep' or 'exact'");
    params.top_k_ties = ties.as_string() == "keep" ? TopKTies::keep : TopKTies::exact;
  }
}

std::map<TokenId, float> read_logit_bias(const Field& biases) {
  std::map<TokenId, float> result;
  for (const auto& [key, bias] : biases.members()) {
    TokenId token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc{} || end != key.data() + key.size()) {
      fail(ErrorKind::invalid_argument, "{} has the key {}, which is not a token id", biases.name(),
           quote_for_error(key));
    }
    result[token] = bias.as_float();
  }
  return result;
}

void read_penalties(ObjectReader& body, SamplingParams& params) {
  body.read("repetition_penalty", params.repetition_penalty);
  body.read("presence_penalty", params.presence_penalty);
  body.read("frequency_penalty", params.frequency_penalty);
  body.read("no_repeat_ngram_size", params.no_repeat_ngram_size);
  if (const Field biases = body.take("logit_bias")) params.logit_bias = read_logit_bias(biases);
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  if (stop.is_string()) return {stop.as_string()};
  if (!stop.is_array()) stop.refuse("a string or an array of strings");
  std::vector<std::string> strings;
  for (std::size_t i = 0; i < stop.size(); ++i) strings.push_back(stop.at(i).as_string());
  return strings;
}

void read_stopping(ObjectReader& body, SamplingParams& params) {
  body.read("max_tokens", params.max_tokens);
  body.read("max_completion_tokens", params.max_tokens);  // Read second, so that it wins.
  body.read("min_tokens", params.min_tokens);
  body.read("ignore_eos", params.ignore_eos);
  body.read("include_stop_str_in_output", params.include_stop_str_in_output);
  if (const Field stop = body.take("stop")) params.stop = read_stop_strings(stop);
  if (const Field ids = body.take("stop_token_ids")) params.stop_token_ids = read_token_ids(ids);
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
  return read_token_ids(prompt);
}

ParsedRequest parse_request(const Json& body, const SamplingParams& defaults) {
  ObjectReader reader(Field(&body, ""));
  Request request{.prompt = read_prompt(reader), .params = defaults};
  read_beam_search(reader, request.params);
  read_sampling(reader, request.params);
  read_penalties(reader, request.params);
  read_stopping(reader, request.params);
  read_constraint(reader, request.params.constraint);
  reader.read("draft_tokens", request.params.draft_tokens);
  reader.read("cache_salt", request.cache_salt);
  if (const Field prediction = reader.take("prediction"))
    request.prediction = read_prediction(prediction);
  ResponseShape shape = read_response_shape(reader, request);
  return {std::move(request), std::move(shape), check_foreign_fields(reader)};
}

}  // namespace paceline::openai
