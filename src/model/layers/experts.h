#pragma once

#include "model/architecture.h"

namespace paceline {

struct ExpertsSpec {
  int count = 0;
  int chosen = 0;  ///< For each token.
  int size = 0;
  Gate gate = Gate::silu;
  bool normalised = true;  ///< Whether the chosen experts' shares are scaled to add up to 1.
  int shared_size = 0;  ///< If not 0, one more expert takes every token, behind a gate of its own.
  /// Whether the router and the experts have biases. Their stacks are then as gpt-oss has them.
  bool biased = false;
  /// If named, the router has a norm of its own, and the root of the width divides its input.
  TensorName router_norm;
  TensorName expert_scales;  ///< If named, they multiply each expert's share.

  // What transformers calls the router, and the stacks of all experts' matrices. It may also keep
  // each expert's own, as mlp.experts.7.up_proj.
  std::string router_name = "mlp.gate.weight";
  std::string gate_up_name = "mlp.experts.gate_up_proj";
  std::string down_name = "mlp.experts.down_proj";
};

/// The feed-forward that is a mixture of experts: a router sends each token through a few MLPs.
BlockMaker experts(const ExpertsSpec& spec);

}  // namespace paceline
