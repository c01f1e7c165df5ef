#pragma once

#include <optional>
#include <string>
#include <vector>

#include "openai/json.h"
#include "openai/request.h"

namespace paceline::openai {

/// Of one call: its prompts times its `n`.
inline constexpr int kMaxCallChoices = 1024;

/// For the prompts of one list, so that they take their turns as one.
std::uint64_t fresh_call_id();

/// One call to a server's API: a request for each of its prompts, and the form of the answer.
struct Call : ParsedRequest {
  std::optional<std::string> model;
  /// Those of a completion, as they were written. The first is also that of `request`.
  std::vector<Prompt> prompts;

  std::size_t request_count() const { return prompts.empty() ? 1 : prompts.size(); }
  ResponseShape shape_for(std::size_t prompt) const;
};

/// Throws Error, naming the field, as `parse_request` does.
Call parse_call(Endpoint endpoint, Json body, const SamplingParams& defaults = {});

}  // namespace paceline::openai
