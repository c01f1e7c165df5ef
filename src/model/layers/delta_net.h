#pragma once

#include "model/architecture.h"

namespace paceline {

struct DeltaNetSpec {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  int taps = 0;
  /// Whether the value heads take the key heads in turn, as GGUF reorders them for Qwen3.5.
  bool keys_in_turn = false;
};

/// The recurrent mixer Gated DeltaNet (arXiv 2412.06464): a short convolution, then the delta rule.
BlockMaker delta_net(const DeltaNetSpec& spec);

}  // namespace paceline
