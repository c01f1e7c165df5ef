#pragma once

#include <memory>

#include "heads/head.h"

// Multi-token prediction, as Qwen's checkpoints ship it: one more of the model's own layers, which
// reads the model's last state beside the next token, and ends in the model's own head.

namespace paceline {

/// Whether the checkpoint holds the layer.
bool has_mtp(const Architecture& model, const Checkpoint& checkpoint);

std::shared_ptr<const Weights> load_mtp(Backend& backend, const Architecture& model,
                                        const Checkpoint& checkpoint, WeightType type);

/// It reads the output of the target's final norm, at every position.
std::unique_ptr<Head> make_mtp(Backend& backend, std::shared_ptr<const Weights> weights,
                               const Weights& target, KvType kv_type, const ModelLimits& limits);

}  // namespace paceline
