#pragma once

#include "model/architecture.h"

namespace paceline {

struct LatentAttentionSpec {
  int heads = 0;
  int query_rank = 0;
  // These three are multiples of kOutputRun.
  int latent_size = 0;
  int key_size = 0;  ///< Of the part that RoPE does not turn.
  int value_size = 0;
  RopeConfig rope;
  bool interleaved = true;  ///< Whether RoPE's pairs are stored side by side.
};

/// Multi-head latent attention (arXiv 2405.04434). A token caches one latent, of which each head's
/// key and value are linear functions. They are never made: the keys' matrices are *absorbed* into
/// the queries, and the values' follow the attention. Prompts go the same way, for the same bits.
BlockMaker latent_attention(const LatentAttentionSpec& spec);

}  // namespace paceline
