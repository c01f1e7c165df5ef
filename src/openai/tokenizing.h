#pragma once

#include "chat/dialect.h"
#include "openai/json.h"
#include "paceline/engine.h"

// The bodies of vLLM's /tokenize, /detokenize and /tokenizer_info, and of Anthropic's
// count_tokens. Each throws Error for a bad one.

namespace paceline::openai {

Json tokenize_response(const Json& body, const Engine& engine, const chat::Dialect& dialect);
Json detokenize_response(const Json& body, const Engine& engine, const chat::Dialect& dialect);
Json count_tokens_response(const Json& body, const Engine& engine, const chat::Dialect& dialect);
Json tokenizer_info_response(const Engine& engine);

}  // namespace paceline::openai
