#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "backend/sampling.h"

namespace paceline {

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
  std::optional<int> fixed_nodes;  ///< Exactly this many guesses, as far as drafters have them.
};

/// One guess in a tree. Parents come before their children, and siblings differ in their token.
struct DraftNode {
  TokenId token = 0;
  int parent = -1;  ///< Another node of the tree, or -1 for the sequence's last token.
};

}  // namespace paceline
