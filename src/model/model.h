#pragma once

#include <span>

#include "backend/sampling.h"
#include "base/batch.h"
#include "base/numbers.h"

namespace paceline {

/// The sizes that a model's working memory is made for.
struct ModelLimits {
  int pool_blocks = 0;  ///< As CacheLayout takes it. Scratch for guesses comes on top.
  int rows = 0;
  int logit_rows = 0;
  int context = 0;
  /// Tokens see later ones, so a prompt runs in one pass. Two prompts may go beyond `rows`.
  bool whole_prompts = false;

  int scratch_blocks() const { return divide_up(rows, kBlockTokens); }
};

/// A language model with its cache, as the step and the drafters see it. The logits stay
/// inside: callers ask questions of them with `draw`, and get ids and logprobs back from `read`.
class Model {
 public:
  virtual ~Model() = default;

  virtual int vocabulary() const = 0;
  virtual const ModelLimits& limits() const = 0;
  virtual const CacheLayout& cache_layout() const = 0;

  /// Enters every row into the cache, and replaces the logits.
  virtual void forward(const Batch& batch) = 0;
  virtual void edit_cache(int group, const CacheEdits& edits) = 0;
  /// Where the bytes of one block lie, in a fixed order, until the next call to the model. Only a
  /// model whose cache is in the host's memory has any.
  virtual std::vector<std::span<std::byte>> block_memory(int /*group*/, BlockId /*block*/) {
    return {};
  }
  /// Appends one pick for each draw. Picks are numbered from 0, and anew after each `read`.
  virtual void draw(std::span<const Draw> draws) = 0;
  /// Waits for every pick since the last call. They stay valid until the next `draw`.
  virtual std::span<const Pick> read() = 0;
};

}  // namespace paceline
