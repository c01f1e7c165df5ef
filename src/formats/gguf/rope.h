#pragma once

#include <string>

#include "formats/gguf/parts.h"
#include "formats/rope_config.h"

namespace paceline::gguf {

/// Reads RoPE from the keys that start with `prefix`, and from the tensors of factors.
RopeConfig read_rope(const Parts& model, const std::string& prefix, int head_size, int context);

}  // namespace paceline::gguf
