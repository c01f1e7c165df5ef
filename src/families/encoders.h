#pragma once

#include "families/readers.h"
#include "model/pooling.h"

// What the families of encoders share. They are read from config.json alone.

namespace paceline::families {

struct EncoderSizes {
  Outline outline;
  int layers = 0;
  int mlp_size = 0;
  AttentionSpec heads;
};

EncoderSizes read_encoder_sizes(const Settings& settings, const char* epsilon_key);

/// BERT. With `padding` it is RoBERTa, whose positions start after that token's id.
Architecture read_bert(const Settings& settings, std::optional<TokenId> padding);

}  // namespace paceline::families
