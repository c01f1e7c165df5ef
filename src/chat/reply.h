#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reply_parser.h"
#include "chat/special_tokens.h"
#include "paceline/engine.h"

namespace paceline::chat {

/// How one request's replies are read. The default takes all of the text for content.
struct ReplyRules {
  ReplySyntax syntax;
  std::shared_ptr<const SpecialTokens> specials;  ///< Null if the text alone will do.
  bool continues_prompt = true;
  std::size_t turn = 0;  ///< Keeps the ids of one conversation's calls apart.
};

/// A choice, as an assistant's turn.
struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
  /// The choice ended by itself, after whole calls.
  bool awaits_tools = false;

  void add(const Event& event);
};

/// Reads one choice, piece by piece. The rules must outlive it.
class ReplyReader {
 public:
  explicit ReplyReader(const ReplyRules& rules);

  std::vector<Event> read(std::string_view text, std::span<const TokenId> tokens);
  std::vector<Event> finish(FinishDetail finish);
  /// The sum of the events so far.
  const Reply& reply() const { return reply_; }

 private:
  std::vector<Event> take_events();

  ReplyParser parser_;
  std::optional<SpecialTokenRestorer> restorer_;
  Reply reply_;
};

Reply read_reply(const ReplyRules& rules, const Choice& choice);

bool ended_by_itself(FinishDetail finish);

/// The tokens between the markers of thinking.
std::int64_t count_reasoning_tokens(const ReplyRules& rules, const Choice& choice);

/// The same whenever the same request is answered under the same id.
std::string tool_call_id(const ReplyRules& rules, std::string_view response_id, std::size_t choice,
                         std::size_t call);

}  // namespace paceline::chat
