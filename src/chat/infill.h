#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "paceline/engine.h"

namespace paceline::chat {

/// The prompt that has a code model write what belongs between two texts. Nothing if its vocabulary
/// has no tokens for that.
std::optional<std::string> infill_prompt(std::string_view before, std::string_view after,
                                         const Tokenizer& tokenizer);

}  // namespace paceline::chat
