#pragma once

#include "openai/request.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// The step between reading a request and submitting it, which needs the model. It shows a chat's
/// tools and past calls in a form that the template renders, constrains a call that is required,
/// and sets `shape.reply` to read what comes back. Any other prompt is left alone.
void fit_to_model(Prompt& prompt, SamplingParams& params, ResponseShape& shape,
                  const Tokenizer& tokenizer);

}  // namespace paceline::openai
