#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "openai/json.h"
#include "paceline/engine.h"

// The values of a choice's `logprobs`, for a whole choice or for a piece of one.

namespace paceline::openai {

/// JSON has no infinity; OpenAI writes -9999 for "impossible".
double finite_logprob(double logprob);

/// A token that is only part of a character is spelled as OpenAI does, which keeps it distinct.
std::string token_label(const std::string& bytes);

Json chat_logprobs(std::span<const PositionLogprobs> positions, const Tokenizer& tokenizer);

/// Moves `text_offset`, which counts characters, past these tokens.
Json completion_logprobs(std::span<const PositionLogprobs> positions, std::int64_t& text_offset,
                         const Tokenizer& tokenizer);

/// A completion's, after those of its prompt.
Json echoed_logprobs(const Result& result, std::string_view prompt_text, const Choice& choice,
                     const Tokenizer& tokenizer);

}  // namespace paceline::openai
