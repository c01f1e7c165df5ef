#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "model/layers/attention.h"
#include "model/layers/mlp.h"

namespace paceline {

struct LayerSet {
  int period = 0;           ///< If not 0, the set has the last of each run of this many layers,
  std::vector<int> listed;  ///< and these.

  bool contains(int layer) const {
    return (period > 0 && (layer + 1) % period == 0) || std::ranges::count(listed, layer) > 0;
  }
};

/// The usual model: attention and an MLP in every layer. A family starts from this, and changes
/// either its fields or the layers that it plans.
struct Transformer {
  Outline outline;
  int layers = 0;
  AttentionSpec attention;  ///< Its window is for the layers that have one.
  MlpSpec mlp;
  float residual_scale = 1;

  LayerSet unwindowed_layers;
  LayerSet unrotated_layers;
  std::optional<RopeConfig> window_rope;  ///< For the layers with a window, if they have their own.

  AttentionSpec attention_in(int layer) const;
  std::vector<LayerPlan> plan() const;
  Architecture build() const { return {outline, plan()}; }
};

/// For tests and benchmarks, which have no config to read.
struct LlamaSizes {
  int vocabulary;
  int hidden_size;
  int mlp_size;
  int layers;
  int query_heads;
  int kv_heads;
  int head_size;
  int max_context;
};

Transformer llama_of(const LlamaSizes& sizes);

}  // namespace paceline
