#include "openai/answer.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/response.h"

namespace paceline::openai {

std::unique_ptr<AnswerWriter> make_writer(const Call& call, AnswerSource source) {
  if (call.shape.endpoint == Endpoint::responses) return make_responses_writer(std::move(source));
  if (call.shape.endpoint != Endpoint::messages)
    return make_choices_writer(call, std::move(source));
  const std::size_t prompt_tokens =
      call.shape.stream ? source.tokenizer.encode_prompt(call.request.prompt).size() : 0;
  return make_anthropic_writer(std::move(source), prompt_tokens);
}

std::optional<Failure> find_failure(Results results) {
  for (const Result* result : results) {
    if (!result->error.empty()) return Failure{500, result->error};
    if (std::ranges::count(result->choices, FinishDetail::cancelled, &Choice::finish) > 0) {
      return Failure{503, "the server stopped before the answer was complete"};
    }
  }
  return std::nullopt;
}

Json error_object(const Failure& failure) {
  return error_object(Error(ErrorKind::device, failure.message));
}

std::string typed_event(const Json& data) {
  return fmt::format("event: {}\ndata: {}\n\n", data["type"].get<std::string>(), print_json(data));
}

}  // namespace paceline::openai
