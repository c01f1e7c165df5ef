#include "batch/text_format.h"

#include <fmt/core.h>

namespace paceline::batch {
namespace {

std::string shown_prompt(const Prompt& prompt, const Tokenizer& tokenizer) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return *text;
  if (const auto* chat = std::get_if<Chat>(&prompt)) return chat->messages.back().content;
  return tokenizer.decode(std::get<std::vector<TokenId>>(prompt));
}

}  // namespace

std::string quote_prompt(const Prompt& prompt, const Tokenizer& tokenizer) {
  std::string quoted = "> ";
  for (const char c : shown_prompt(prompt, tokenizer)) {
    quoted += c;
    if (c == '\n') quoted += "> ";
  }
  return quoted + '\n';
}

std::string result_text(const Envelope& envelope, const Result& result) {
  std::string text;
  int number = 0;
  for (const Choice& choice : result.choices) {
    if (result.choices.size() > 1) text += fmt::format("({}) ", ++number);
    text += choice.text;
    if (!chat::ended_by_itself(choice.finish))
      text += fmt::format(" [{}]", to_string(choice.finish));
    text += '\n';
  }
  return text + (result.error.empty() ? "\n" : error_text(envelope, result.error));
}

std::string verdict_text(const Verdict& verdict) {
  return fmt::format("{} [probability {:.2f}]\n\n", verdict.label, verdict.probability);
}

std::string error_text(const Envelope& envelope, std::string_view message) {
  return fmt::format("[error] {}\n\n", located(envelope, message));
}

}  // namespace paceline::batch
