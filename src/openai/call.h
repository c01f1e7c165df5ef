#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "openai/json.h"
#include "openai/request.h"

namespace paceline::openai {

enum class Api { completions, chat, responses };

/// Of one call: its prompts times its `n`.
inline constexpr int kMaxCallChoices = 1024;

struct StreamOptions {
  bool include_usage = false;
  bool include_drafted = false;
};

/// One call to a server's API: a request for each of its prompts, and the form of the answer.
struct Call {
  Api api = Api::completions;
  std::optional<std::string> model;
  std::vector<Prompt> prompts;
  SamplingParams params;
  std::string cache_salt;
  std::string prediction;
  std::uint64_t id = 0;  ///< Set if it has many prompts, which then take their turns as one.
  std::optional<StreamOptions> stream;
  ResponseShape shape;  ///< Without `echo_text`, which each prompt has of its own.
  std::vector<std::string> unknown_fields;
  /// The settings that a Responses object repeats from its request.
  std::shared_ptr<const Json> settings;

  Request request(std::size_t prompt) const;
  ResponseShape shape_for(std::size_t prompt) const;
};

/// Throws Error, naming the field, as `parse_request` does.
Call parse_call(Api api, Json body);

}  // namespace paceline::openai
