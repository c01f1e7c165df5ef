#include "text/tokenizer/unigram.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

constexpr double kUnknownPenalty = 10;
/// Each character of a word costs a look-up for each length up to the longest.
constexpr std::size_t kMaxPieceBytes = 1024;

/// The best way to some place in a word, by its last piece.
struct Arrival {
  double score = 0;
  std::uint32_t from = 0;
  TokenId token = kNoToken;
};

}  // namespace

Unigram::Unigram(StringList spellings, UnigramSpec spec)
    : spellings_(std::move(spellings)), spec_(std::move(spec)) {
  if (spec_.scores.size() != spellings_.size() || spec_.unknown >= std::ssize(spec_.scores)) {
    fail(ErrorKind::bad_model, "Unigram needs a score for each token, and an `unk_id` among them");
  }
  if (spellings_.longest() > kMaxPieceBytes) {
    fail(ErrorKind::bad_model, "a token has {} bytes, and the limit is {}", spellings_.longest(),
         kMaxPieceBytes);
  }
  unknown_score_ = std::ranges::min(spec_.scores) - kUnknownPenalty;
}

void Unigram::encode(std::string_view word, FunctionRef<bool(TokenId)> is_barred,
                     std::vector<TokenId>& tokens) const {
  std::vector<Arrival> best(word.size() + 1);
  for (std::uint32_t start = 0; start < word.size(); start += character_at(word, start).size) {
    const auto arrive = [&](std::size_t end, TokenId token, double score) {
      score += best[start].score;
      if (best[end].token == kNoToken || score > best[end].score) best[end] = {score, start, token};
    };
    for (std::size_t end = start; end < word.size() && end - start <= spellings_.longest();) {
      const bool is_one_character = end == start;
      end += character_at(word, end).size;
      const TokenId token = spellings_.find(word.substr(start, end - start));
      if (token != kNoToken && !is_barred(token)) {
        arrive(end, token, spec_.scores[token]);
      } else if (is_one_character) {
        arrive(end, spec_.unknown, unknown_score_);
      }
    }
  }
  const std::size_t first = tokens.size();
  for (std::size_t end = word.size(); end > 0; end = best[end].from) {
    const TokenId token = best[end].token;
    const bool fuses = token == spec_.unknown && tokens.size() > first && tokens.back() == token;
    if (!fuses) tokens.push_back(token);
  }
  std::reverse(tokens.begin() + static_cast<std::ptrdiff_t>(first), tokens.end());
}

}  // namespace paceline
