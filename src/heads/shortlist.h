#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace paceline {

/// The part of the target's head that a drafter scores. Whole, it would cost more than the drafter.
///
/// It is made of runs of neighbouring ids, so it needs no weights of its own. Low ids are the
/// commonest, since BPE merges those first. The runs of the texts' recent tokens join them, which
/// brings in special tokens and other scripts. Nothing is remembered from one choice to the next.
class Shortlist {
 public:
  static constexpr int kRuns = 1024;

  Shortlist(Backend& backend, std::shared_ptr<const Matrix> whole, int vocabulary,
            int runs = kRuns);

  void choose(std::span<const std::span<const TokenId>> texts);

  const Matrix& head() const { return part_ ? *part_ : *whole_; }
  /// What each of the head's outputs stands for. There are always as many.
  std::span<const TokenId> tokens() const { return tokens_; }

 private:
  Backend& backend_;
  std::shared_ptr<const Matrix> whole_;
  int whole_runs_;
  int listed_runs_;
  std::vector<int> runs_;
  std::unique_ptr<Matrix> part_;  ///< None if the whole is no longer than a list.
  std::vector<TokenId> tokens_;
};

}  // namespace paceline
