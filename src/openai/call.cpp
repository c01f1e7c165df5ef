#include "openai/call.h"

#include <atomic>
#include <nlohmann/json.hpp>

#include "openai/field.h"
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
void require_prompt_of(Endpoint endpoint, const Field& body) {
  if (endpoint == Endpoint::completions && !body["prompt"]) {
    body["prompt"].refuse("a string, token ids, or an array of either");
  }
  if (endpoint == Endpoint::chat && !body["messages"]) body["messages"].refuse("an array");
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

std::uint64_t fresh_call_id() {
  static std::atomic<std::uint64_t> lists = 0;
  return ++lists;
}

ResponseShape Call::shape_for(std::size_t prompt) const {
  ResponseShape own = shape;
  if (!shape.echo) return own;
  const auto* text = std::get_if<std::string>(&prompts[prompt]);
  own.echo_text = text != nullptr ? std::optional(*text) : std::nullopt;
  return own;
}

Call parse_call(Endpoint endpoint, Json body, const SamplingParams& defaults) {
  Call call;
  const Field fields(&body, "");
  if (fields["model"]) call.model = fields["model"].as_string();
  require_prompt_of(endpoint, fields);
  if (endpoint == Endpoint::completions && is_prompt_list(fields["prompt"])) {
    call.prompts = read_prompt_list(fields["prompt"]);
    body["prompt"] = Json(body["prompt"][0]);
  }
  static_cast<ParsedRequest&>(call) = parse_request(body, defaults, endpoint);
  call.shape.stream = read_stream_options(fields);
  if (!call.prompts.empty()) call.request.call_id = fresh_call_id();
  if (!call.conversation && call.prompts.empty()) call.prompts = {call.request.prompt};

  const std::int64_t prompts = std::ssize(call.prompts);
  const int n = call.request.params.n;
  if (prompts > 1 && prompts * n > kMaxCallChoices) {
    fail(ErrorKind::invalid_argument, "n may be at most {} for {} prompts, but is {}",
         kMaxCallChoices / prompts, prompts, n);
  }
  return call;
}

}  // namespace paceline::openai
