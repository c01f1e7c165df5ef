#pragma once

#include <string>

#include "batch/envelope.h"
#include "batch/labels.h"
#include "paceline/engine.h"

// Results for people to read.

namespace paceline::batch {

/// A raw prompt, or a conversation's last message, with each line marked by "> ".
std::string quote_prompt(const Prompt& prompt, const Tokenizer& tokenizer);

std::string result_text(const Envelope& envelope, const Result& result);
std::string verdict_text(const Verdict& verdict);
std::string error_text(const Envelope& envelope, std::string_view message);

}  // namespace paceline::batch
