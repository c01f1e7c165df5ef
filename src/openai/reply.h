#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "openai/reply_parser.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// How one request's replies are read. The default takes all of the text for content.
struct ReplyRules {
  ReplySyntax syntax;
  /// Tags that are special tokens, as Mistral's are, and so missing from a choice's text.
  std::vector<TokenId> hidden_tags;
  std::optional<Tokenizer> tokenizer;  ///< Given with `hidden_tags`.
  std::size_t turn = 0;                ///< Keeps the ids of one conversation's calls apart.
};

struct ToolCall {
  std::string name;
  std::string arguments;
};

/// A choice, as an assistant's message.
struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
  /// The choice ended by itself, after whole calls. A limit may have cut off a further one.
  bool awaits_tools = false;

  void add(const ReplyDelta& delta);
};

/// Reads one choice, piece by piece. The rules must outlive it.
class ReplyReader {
 public:
  explicit ReplyReader(const ReplyRules& rules) : rules_(&rules), parser_(rules.syntax) {}

  std::vector<ReplyDelta> read(std::string_view text, std::span<const TokenId> tokens);
  std::vector<ReplyDelta> finish(FinishDetail finish);
  /// The sum of the deltas so far.
  const Reply& reply() const { return reply_; }

 private:
  std::vector<ReplyDelta> take_deltas();

  const ReplyRules* rules_;
  ReplyParser parser_;
  Reply reply_;
  std::vector<TokenId> shown_tokens_;
  std::deque<std::pair<std::size_t, std::string>> tags_;  ///< Each after so many bytes of text.
  std::size_t bytes_read_ = 0;
};

Reply read_reply(const ReplyRules& rules, const Choice& choice);

/// The same whenever the same request is answered under the same id.
std::string tool_call_id(const ReplyRules& rules, std::string_view response_id, std::size_t choice,
                         std::size_t call);

}  // namespace paceline::openai
