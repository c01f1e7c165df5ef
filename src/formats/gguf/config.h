#pragma once

#include <string_view>

#include "formats/gguf/file.h"
#include "formats/gguf/parts.h"
#include "formats/model_config.h"

namespace paceline::gguf {

/// A family, as GGUF knows it.
struct Architecture {
  std::string_view name;
  const char* model_type;  ///< In transformers.
  /// Whether the rows of each query and key head are stored with RoPE's pairs side by side.
  bool interleaves_heads = false;
};

/// Throws for an architecture that is not supported.
const Architecture& architecture_of(const File& file);

/// Refuses, by name, any setting that the decoder would get wrong.
ModelConfig read_model_config(const Parts& model);

}  // namespace paceline::gguf
