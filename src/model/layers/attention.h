#pragma once

#include <optional>

#include "model/architecture.h"

namespace paceline {

struct AttentionSpec {
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  std::optional<RopeConfig> rope;
  std::optional<float> scale;  ///< By default, one over the root of `head_size`.
  int window = 0;  ///< If not 0, the most positions that a token sees, its own included.
  bool qkv_bias = false;
  bool output_bias = false;
  bool head_norms = false;   ///< On each head of the queries and the keys.
  bool gated = false;        ///< Whether each query comes with a gate for its head's output.
  bool whole_norms = false;  ///< On all the queries together, and on all the keys.
  bool head_gates = false;   ///< Whether another tensor makes one gate for each head's output.
  bool fused = false;        ///< Whether one tensor makes the queries, the keys and the values.
  bool sinks = false;        ///< Whether each head has a learned score that attends to nothing.
  bool value_norm = false;   ///< On each head of the values, without weights.
  bool values_from_keys = false;  ///< Whether the keys' tensor makes the values too.
  /// If set, it makes no keys or values, and reads those of the layer that was the nth to make any.
  std::optional<int> borrowed_cache;
  /// Whether GGUF stores the rows of each query and key head with RoPE's pairs side by side.
  bool interleaved_in_gguf = false;
};

/// The mixer of a transformer: causal attention, with heads that may share their keys and values.
BlockMaker attention(const AttentionSpec& spec);

}  // namespace paceline
