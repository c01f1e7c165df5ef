#include "chat/infill.h"

#include <fmt/core.h>

namespace paceline::chat {
namespace {

struct InfillFormat {
  std::string_view token;    ///< One that only this family has.
  std::string_view pattern;  ///< Of the text before, and the text after.
};

constexpr InfillFormat kInfillFormats[] = {
    // Qwen, CodeGemma, Granite 4
    {"<|fim_middle|>", "<|fim_prefix|>{0}<|fim_suffix|>{1}<|fim_middle|>"},
    // StarCoder, Granite 3
    {"<fim_middle>", "<fim_prefix>{0}<fim_suffix>{1}<fim_middle>"},
    // DeepSeek
    {"<｜fim▁hole｜>", "<｜fim▁begin｜>{0}<｜fim▁hole｜>{1}<｜fim▁end｜>"},
    // Codestral
    {"[SUFFIX]", "[SUFFIX]{1}[PREFIX]{0}"},
};

}  // namespace

std::optional<std::string> infill_prompt(std::string_view before, std::string_view after,
                                         const Tokenizer& tokenizer) {
  for (const auto& [token, pattern] : kInfillFormats) {
    const std::vector<TokenId> ids = tokenizer.encode(token);
    if (ids.empty() || tokenizer.token_bytes(ids.back()) != token) continue;
    return fmt::format(fmt::runtime(pattern), before, after);
  }
  return std::nullopt;
}

}  // namespace paceline::chat
