#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "backend/sampling.h"
#include "base/batch.h"

namespace paceline {

class SuffixIndex;

/// Seconds on a monotonic clock. Tests inject their own.
using Clock = std::function<double()>;

using DraftLog = std::function<void(std::string_view line)>;

/// Names one sequence for as long as it runs. Never reused.
using SequenceId = std::uint64_t;

/// All that a drafter may know of a sequence.
struct SequenceView {
  SequenceId id = 0;
  std::span<const TokenId> tokens;  ///< Prompt and output. It only ever grows.
  int prompt_length = 0;
  std::uint64_t tenant = 0;  ///< Nothing learned under one tenant may serve another.
  Filter filter;
  NoiseKey noise;     ///< Of the next token.
  int max_depth = 0;  ///< A deeper guess could not be used: a limit or the context ends there.
  std::optional<int> fixed_nodes;   ///< Exactly this many guesses, as far as drafters have them.
  std::span<const TokenId> forced;  ///< Text that a grammar requires next, as likely tokens.
  const SuffixIndex* prediction = nullptr;     ///< What its user expects the output to be like.
  const SuffixIndex* shared_prompt = nullptr;  ///< Its prompt, if other choices have it too.
  // Where the target's keys, values and features are, and for how many of the tokens.
  std::span<const BlockId> blocks;
  int computed = 0;
  std::uint64_t cache_tenant = 0;  ///< Sequences with the same may share a drafter's blocks.
  int remaining = std::numeric_limits<int>::max();  ///< The most tokens that it may still make.

  bool samples() const { return filter.temperature > 0; }
};

/// One guess in a tree. Parents come before their children, and siblings differ in their token.
struct DraftNode {
  TokenId token = 0;
  int parent = -1;  ///< Another node of the tree, or -1 for the sequence's last token.
};

class Budget;

/// A source of guesses. It may be as wrong as it likes: that changes only the speed.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// Adds guesses to the budget's trees, as far as the budget says that they can pay.
  virtual void propose(Budget& budget) = 0;
  /// After `propose`, goes on from the guesses that another drafter has added to a tree since.
  virtual void extend(Budget& /*budget*/, int /*sequence*/) {}
  /// Tells what the target thought likeliest after two tokens, if Budget::ask_for_rankings was
  /// called.
  virtual void overhear(const SequenceView& /*sequence*/, TokenId /*previous*/, TokenId /*last*/,
                        std::span<const RankedToken> /*best*/) {}
  /// The sequence has ended. It may never have been shown to `propose`.
  virtual void release(const SequenceView& sequence) = 0;
};

}  // namespace paceline
