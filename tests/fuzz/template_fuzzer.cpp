// Parses a chat template, and renders a conversation with it. Anything but an Error is a finding.

#include <cstdint>

#include "text/chat_template.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const paceline::Chat chat{
      .messages = {{"system", " Be brief. "},
                   {"user", "Café 😀\n<s>"},
                   {"assistant", "", R"({"tool_calls": [{"name": "f", "arguments": {"x": 1.5}}]})"},
                   {"tool", "2"}},
      .template_kwargs_json = R"({"tools": [{"name": "f", "required": ["x", null, true, -3]}]})"};
  try {
    const std::string_view source(reinterpret_cast<const char*>(data), size);
    paceline::ChatTemplate(source, {{"bos_token", "<s>"}}).render(chat);
  } catch (const paceline::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
