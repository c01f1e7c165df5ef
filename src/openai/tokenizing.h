#pragma once

#include "openai/json.h"
#include "paceline/engine.h"

// The bodies of vLLM's /tokenize, /detokenize and /tokenizer_info. Each throws Error for a bad one.

namespace paceline::openai {

Json tokenize_response(const Json& body, const Engine& engine);
Json detokenize_response(const Json& body, const Engine& engine);
Json tokenizer_info_response(const Engine& engine);

}  // namespace paceline::openai
