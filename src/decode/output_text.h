#pragma once

#include <string>
#include <string_view>

#include "paceline/request.h"
#include "text/detokenizer.h"

namespace paceline {

/// The text of a sequence's output, up to its first stop string.
class OutputText {
 public:
  /// `continued` is the prompt, if the output carries on its text.
  OutputText(const Vocabulary& vocabulary, const SamplingParams& params,
             std::span<const TokenId> continued)
      : params_(&params), detokenizer_(vocabulary, continued) {}

  /// Returns whether the token completes a stop string, which it can only if `may_stop`.
  bool push(TokenId token, bool may_stop);
  /// Ends the text, and so settles all of it.
  void close();
  /// The part that no later token can take back. It only grows.
  std::string_view settled() const { return std::string_view(text_).substr(0, settled_); }

 private:
  bool cut_at_stop(std::size_t old_size);
  bool may_begin_stop(std::string_view tail) const;

  const SamplingParams* params_;
  Detokenizer detokenizer_;
  std::string text_;
  std::size_t settled_ = 0;
  bool cut_ = false;
};

}  // namespace paceline
