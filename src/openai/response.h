#pragma once

#include <string>

#include "openai/json.h"
#include "openai/request.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// Writes one model's results as OpenAI's response objects, with Paceline's extra fields.
class Responder {
 public:
  /// `model` is the name that responses report.
  Responder(std::string model, Tokenizer tokenizer);

  /// A `text_completion` or `chat.completion` object.
  Json response(const Json& id, const ResponseShape& shape, const Result& result) const;

 private:
  std::string model_;
  Tokenizer tokenizer_;
};

/// The value of an `error` field.
Json error_object(const Error& error);

}  // namespace paceline::openai
