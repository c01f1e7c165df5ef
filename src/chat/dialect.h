#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/formats.h"
#include "chat/special_tokens.h"
#include "paceline/engine.h"

namespace paceline::chat {

/// What a template renders in full. It refuses the rest, or silently leaves it out.
struct TemplateTakes {
  bool system = true;
  bool later_systems = true;
  bool repeated_roles = true;
  bool assistant_first = true;
  bool empty_reply = true;
  bool any_schema = true;
  bool calls = true;
  bool results = true;
  bool parallel_calls = true;
  bool any_call_id = true;
  bool text_beside_calls = true;
  bool user_after_result = true;
};

/// How one model wants to be spoken to, and how it answers. It is found by trying the template,
/// whose source can say one thing in many ways. That takes milliseconds, so keep it.
struct Dialect {
  explicit Dialect(const Tokenizer& tokenizer);

  const Tokenizer& tokenizer() const { return specials->tokenizer(); }
  /// The prompt as text; empty if the template refuses.
  std::string try_template(const Chat& chat) const;

  std::shared_ptr<const SpecialTokens> specials;
  TemplateTakes takes;

  bool has_own_calls = false;  ///< The template shows tools, and its form is one that we know.
  const CallFormat* calls = &call_formats().front();
  std::string tools_field;  ///< Of the system message, if the template looks for them there.

  bool thinks = false;  ///< The template mentions thinking. Other models still may.
  const ThinkingFormat* thinking = &thinking_formats().front();
  std::string reasoning_field;  ///< Of a past message; empty if the template reads none.
  std::optional<ReasoningEffort> default_effort;

  /// As the parser sees them: `calls` followed by the common formats, and `thinking`.
  std::vector<CallFormat> fenced_calls;
  ThinkingFormat fenced_thinking;
};

}  // namespace paceline::chat
