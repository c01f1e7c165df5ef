#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "heads/head_files.h"
#include "model/model.h"
#include "model/weights.h"

namespace paceline {

/// A small network that guesses tokens from the target's hidden states.
///
/// Each row takes a state and the token that came next, and gives another state and the logits of
/// the token after that. For a true token the state is made of the target's features; for a guess
/// it is what the guess's parent gave. States are rows of floats on the host, end to end.
class Head {
 public:
  virtual ~Head() = default;

  /// The tokens that it can read are those below this.
  virtual int vocabulary() const = 0;
  virtual int state_size() const = 0;
  /// Whether a row also sees the earlier ones, through a KV store of the head's own.
  virtual bool attends() const = 0;
  /// If not 0, a root's pass gives the logits of this many depths, and guesses only recall them.
  virtual int block_depth() const { return 0; }
  virtual const ModelLimits& limits() const = 0;

  /// Is told the texts that the next passes will guess for.
  virtual void expect(std::span<const std::span<const TokenId>> /*texts*/) {}
  /// Makes a state for each of the batch's rows. It may overwrite `features`.
  virtual void start(const Batch& batch, std::span<float> features, std::span<float> states) = 0;
  /// Takes a state for each row, and gives one for each logit row.
  virtual void forward(const Batch& batch, std::span<const float> states,
                       std::span<float> next_states) = 0;
  /// The `count` best tokens of each logit row, in the target's ids, until the next call.
  virtual std::span<const Pick> rank(const Batch& batch, int count) = 0;
};

/// What a head is made from. `files` is not needed afterwards; `target` may be.
struct HeadParts {
  Backend& backend;
  const HeadFiles& files;
  const Weights& target;
  WeightType type;
  KvType kv_type;
  ModelLimits limits;
};

}  // namespace paceline
