#pragma once

#include <cstdint>

#include "openai/call.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// Roughly, of one call's answer. Building it takes several times as much.
inline constexpr std::int64_t kMaxAnswerBytes = std::int64_t{64} << 20;

/// Keeps the answer to a call with `echo` or logprobs within kMaxAnswerBytes. Throws Error for one
/// that asks for more, and gives one with no `max_tokens` as many as fit.
void bound_answer(Call& call, const Engine& engine);

}  // namespace paceline::openai
