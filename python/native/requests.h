#pragma once

#include <string>

#include "openai/request.h"
#include "paceline/engine.h"

// A request is the JSON that `batch` and the server take, except that `logprobs` and
// `prompt_logprobs` are counts, for a chat too, and that one to embed or rerank has one input.
// Both functions throw Error, naming the field.

namespace paceline::python {

openai::ParsedRequest read_request(const std::string& body, const chat::Dialect& dialect);
/// The tokens of such a request's prompt.
std::vector<TokenId> encode_request(const std::string& body, const Tokenizer& tokenizer);

/// Makes those of the engine's checks that need no model.
void check_params(const std::string& body);

}  // namespace paceline::python
