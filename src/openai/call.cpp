#include "openai/call.h"

#include <atomic>
#include <nlohmann/json.hpp>

#include "openai/field.h"
#include "openai/responses_request.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

std::optional<StreamOptions> read_stream_options(const Field& body) {
  StreamOptions options;
  if (const Field given = body["stream_options"]) {
    ObjectReader reader(given);
    reader.read("include_usage", options.include_usage);
    reader.read("include_drafted", options.include_drafted);
  }
  return body["stream"] && body["stream"].as_bool() ? std::optional(options) : std::nullopt;
}

/// `parse_request` takes either kind of body, but a route takes only its own.
void require_prompt_of(Api api, const Field& body) {
  if (api == Api::completions) {
    if (!body["prompt"]) body["prompt"].refuse("a string, token ids, or an array of either");
  } else if (!body["messages"]) {
    body["messages"].refuse("an array");
  }
}

std::vector<Prompt> read_prompt_list(const Field& list) {
  if (list.size() > kMaxCallChoices) {
    fail(ErrorKind::invalid_argument, "prompt may list at most {} prompts, but has {}",
         kMaxCallChoices, list.size());
  }
  std::vector<Prompt> prompts;
  prompts.reserve(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) prompts.push_back(read_text_or_ids(list.at(i)));
  return prompts;
}

}  // namespace

Request Call::request(std::size_t prompt) const {
  return {.prompt = prompts[prompt],
          .params = params,
          .cache_salt = cache_salt,
          .prediction = prediction,
          .call_id = id};
}

ResponseShape Call::shape_for(std::size_t prompt) const {
  ResponseShape own = shape;
  const auto* text = std::get_if<std::string>(&prompts[prompt]);
  if (shape.echo && text != nullptr) own.echo_text = *text;
  return own;
}

Call parse_call(Api api, Json body) {
  Call call{.api = api};
  const Field fields(&body, "");
  if (fields["model"]) call.model = fields["model"].as_string();
  call.stream = read_stream_options(fields);
  if (api == Api::responses) {
    call.settings = std::make_shared<const Json>(repeated_settings(fields));
    body = to_chat_body(fields);
  }
  require_prompt_of(api, fields);
  if (is_prompt_list(fields["prompt"])) {
    call.prompts = read_prompt_list(fields["prompt"]);
    body["prompt"] = "";
    static std::atomic<std::uint64_t> lists = 0;
    call.id = ++lists;
  }

  ParsedRequest parsed = parse_request(body);
  if (call.prompts.empty()) call.prompts.push_back(std::move(parsed.request.prompt));
  call.params = std::move(parsed.request.params);
  call.cache_salt = std::move(parsed.request.cache_salt);
  call.prediction = std::move(parsed.request.prediction);
  call.shape = std::move(parsed.shape);
  call.shape.echo_text.reset();
  call.unknown_fields = std::move(parsed.unknown_fields);

  const std::int64_t prompts = std::ssize(call.prompts);
  if (prompts > 1 && prompts * call.params.n > kMaxCallChoices) {
    fail(ErrorKind::invalid_argument, "n may be at most {} for {} prompts, but is {}",
         kMaxCallChoices / prompts, prompts, call.params.n);
  }
  return call;
}

}  // namespace paceline::openai
