#pragma once

#include <span>
#include <string_view>

#include "formats/model_config.h"
#include "support/json_file.h"

namespace paceline {

struct Family {
  /// What is true of every model of the family, whatever its file says.
  ModelConfig traits;
  /// The keys of config.json that the family reads beyond kCommonSettings, or whose defaults differ
  /// from those, as JSON. Like transformers, it ignores the keys of other families.
  std::string_view settings;
};

inline constexpr std::string_view kCommonSettings = R"({
    "vocab_size": null, "hidden_size": null, "intermediate_size": null, "num_hidden_layers": null,
    "num_attention_heads": null, "num_key_value_heads": null, "head_dim": null,
    "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
    "hidden_act": null, "rope_theta": 10000, "rope_scaling": null, "rope_parameters": null,
    "partial_rotary_factor": 1})";

std::span<const Family> families();
const Family* find_family(std::string_view model_type);

/// A decoder of the family, with the sizes and settings in `object`. Errors call that `where`.
ModelConfig read_settings(const Family& family, const Json& object, const std::string& where);

}  // namespace paceline
