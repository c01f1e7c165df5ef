#include <utility>

#include "chat/infill.h"
#include "chat/prepare.h"
#include "openai/request.h"
#include "support/error.h"

namespace paceline::openai {

void fit_to_model(ParsedRequest& parsed, const chat::Dialect& dialect) {
  Request& request = parsed.request;
  chat::ReplyRules& rules = parsed.shape.reply;
  if (Chat* chat = std::get_if<Chat>(&request.prompt)) {
    rules = parsed.conversation
                ? chat::prepare(std::move(*parsed.conversation), dialect, *chat, request.params)
                : chat::prepare(dialect, *chat, request.params);
  } else {
    chat::mark_thinking("", dialect, request.params);
    if (parsed.shape.special_tokens) rules.specials = dialect.specials;
  }
  rules.syntax.shows_special_tokens = parsed.shape.special_tokens;
  request.prompt = framed(std::move(request.prompt), parsed.framing, dialect.tokenizer());
}

Prompt framed(Prompt prompt, const Framing& framing, const Tokenizer& tokenizer) {
  auto* text = std::get_if<std::string>(&prompt);
  if (!framing.suffix.empty()) {
    if (text == nullptr) fail(ErrorKind::invalid_argument, "suffix needs a prompt that is text");
    std::optional<std::string> gapped = chat::infill_prompt(*text, framing.suffix, tokenizer);
    if (!gapped) {
      fail(ErrorKind::invalid_argument,
           "suffix needs a model with tokens for filling in the middle, and this one has none");
    }
    *text = std::move(*gapped);
  }
  if (text != nullptr && framing.add_special_tokens == false) return tokenizer.encode(*text);
  if (!std::holds_alternative<Chat>(prompt) || framing.add_special_tokens != true) return prompt;

  // The tokenizer's own BOS, unless the template has written it.
  const std::vector<TokenId> frame = tokenizer.encode_prompt(std::string());
  std::vector<TokenId> tokens = tokenizer.encode_prompt(prompt);
  if (frame.empty() || frame.front() != tokenizer.info().bos) return prompt;
  if (!tokens.empty() && tokens.front() == frame.front()) return prompt;
  tokens.insert(tokens.begin(), frame.front());
  return tokens;
}

}  // namespace paceline::openai
