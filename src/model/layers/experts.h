#pragma once

#include "model/architecture.h"

namespace paceline {

struct ExpertsSpec {
  int count = 0;
  int chosen = 0;  ///< For each token.
  int size = 0;
  Gate gate = Gate::silu;
  bool normalised = true;  ///< Whether the chosen experts' shares are scaled to add up to 1.
  /// Whether each share is the sigmoid of its own score. If not, they are a softmax.
  bool sigmoid = false;
  TensorName choice_bias;    ///< If named, it is added to the sigmoids for the choice alone.
  float scale = 1;           ///< Of every share.
  int shared_size = 0;       ///< If not 0, one more expert takes every token,
  bool shared_gate = false;  ///< perhaps behind a gate of its own.
  /// Whether the router and the experts have biases. Their stacks are then as gpt-oss has them.
  bool biased = false;
  /// If named, the router has a norm of its own, and the root of the width divides its input.
  TensorName router_norm;
  TensorName expert_scales;  ///< If named, they multiply each expert's share.
};

/// The feed-forward that is a mixture of experts: a router sends each token through a few MLPs.
BlockMaker experts(const ExpertsSpec& spec);

}  // namespace paceline
