#pragma once

#include <cstddef>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "text/frame.h"
#include "text/marked_text.h"
#include "text/vocabulary.h"

namespace paceline {

struct TokenizerSpec;

inline constexpr std::size_t kAnyTokenCount = std::numeric_limits<std::size_t>::max();

/// Thrown as soon as a text is sure to have more than the `most` tokens that its caller can use. So
/// the work depends on that number, and hardly on the text's size.
struct TooManyTokens : std::exception {};

/// Text to token ids. Copies share their tables, and every method may be called from any thread.
/// Text that is not UTF-8 throws an Error that gives the offset.
class Encoder {
 public:
  explicit Encoder(TokenizerSpec spec);

  /// Lives as long as any copy of the encoder.
  const Vocabulary& vocabulary() const;
  /// The token with exactly these bytes, added tokens first. Searches the whole vocabulary.
  std::optional<TokenId> find(std::string_view bytes) const;

  /// Adds no BOS or EOS. A special token spelled out in the text is that token.
  std::vector<TokenId> encode(std::string_view text) const;
  /// The same, but a special token stays text if a user wrote any of it.
  std::vector<TokenId> encode(const MarkedText& text, std::size_t most = kAnyTokenCount) const;
  /// Like `encode`, with what the tokenizer puts around a text, such as BOS. Text that already
  /// starts with that BOS does not get a second.
  std::vector<TokenId> encode_framed(std::string_view text,
                                     std::size_t most = kAnyTokenCount) const;
  /// What the tokenizer makes of one text, and of two.
  Frame frame() const;
  Frame pair_frame() const;

 private:
  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace paceline
