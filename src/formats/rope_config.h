#pragma once

#include "formats/json_fields.h"
#include "formats/model_config.h"

namespace paceline {

/// Reads RoPE from a config.json, in any of its spellings, once the heads and the context limit
/// have been. YaRN raises that limit to the context that it stretches to.
void read_rope(const JsonFields& fields, ModelConfig& config);

}  // namespace paceline
