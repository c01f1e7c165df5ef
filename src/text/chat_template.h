#pragma once

#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "paceline/request.h"
#include "text/marked_text.h"

namespace paceline {

namespace jinja {
class Template;
}

class EffortSpelling;

/// For the members of the same names that a Chat leaves unset.
struct ChatDefaults {
  std::optional<ReasoningEffort> reasoning_effort;
  std::string template_date;
};

/// The start of a day, given as YYYY-MM-DD, in UTC; or for no date, the present. Throws Error.
std::time_t template_time(std::string_view date);

/// A model's Jinja template, applied as transformers applies it. May be used from any thread.
class ChatTemplate {
 public:
  /// `special_tokens` are variables such as `bos_token`. Throws Error if the source does not parse.
  ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens);

  /// The prompt for the assistant's next message, or for the rest of the final one. Throws Error
  /// for a conversation that is malformed or that the template refuses.
  MarkedText render(const Chat& chat, const ChatDefaults& defaults = {}) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  std::shared_ptr<const EffortSpelling> effort_spelling_;
  std::map<std::string, std::string> special_tokens_;
  bool knows_developer_role_;
};

}  // namespace paceline
