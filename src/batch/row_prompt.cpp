#include "batch/row_prompt.h"

#include <utility>

#include "batch/row_splitter.h"

namespace paceline::batch {
namespace {

/// The `{Column}` that the text starts with; empty if there is none.
std::string_view leading_slot(std::string_view text) {
  if (!text.starts_with('{')) return {};
  const std::size_t end = text.find_first_of("{}\"\n", 1);
  if (end == text.npos || text[end] != '}' || trim_cell(text.substr(1, end - 1)).empty()) return {};
  return text.substr(0, end + 1);
}

}  // namespace

RowPrompt::RowPrompt(std::string_view source) {
  while (!source.empty()) {
    const std::string_view inner = leading_slot(source.substr(1));
    if (source[0] == '{' && !inner.empty() && source.substr(1 + inner.size()).starts_with('}')) {
      texts_.back() += inner;
      source.remove_prefix(inner.size() + 2);
    } else if (const std::string_view slot = leading_slot(source); !slot.empty()) {
      columns_.emplace_back(slot.substr(1, slot.size() - 2));
      texts_.emplace_back();
      source.remove_prefix(slot.size());
    } else {
      texts_.back() += source[0];
      source.remove_prefix(1);
    }
  }
}

std::string RowPrompt::fill(std::span<const std::string> cells) const {
  std::string prompt = texts_.front();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    prompt += with_plain_newlines(cells[i]) + texts_[i + 1];
  }
  return prompt;
}

RowQuestion::RowQuestion(std::string_view prompt, const std::optional<std::string>& system,
                         std::string rule)
    : prompt_(prompt), rule_(std::move(rule)) {
  if (system) system_ = with_plain_newlines(trim_cell(*system));
}

Chat RowQuestion::ask(std::span<const std::string> cells) const {
  // A model that thinks first would spend all of a row's tokens on it.
  Chat chat{.template_kwargs_json = R"({"enable_thinking":false})"};
  if (system_) chat.messages.push_back({"system", *system_});
  chat.messages.push_back({"user", prompt_.fill(cells)});
  if (rule_.empty()) return chat;
  // In the first message, since not every template has a system role; and before the row's own
  // text, so that all rows share it in the prefix cache.
  std::string& first = chat.messages.front().content;
  first = system_ ? first + "\n\n" + rule_ : rule_ + "\n\n" + first;
  return chat;
}

std::string with_plain_newlines(std::string_view text) {
  std::string plain;
  char previous = '\0';
  for (const char c : text) {
    if (c != '\n' || previous != '\r') plain += c == '\r' ? '\n' : c;
    previous = c;
  }
  return plain;
}

}  // namespace paceline::batch
