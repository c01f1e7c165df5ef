#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "families/readers.h"

namespace paceline::families {

/// What the registry needs to know of a family. Each has a file in this folder, which defines
/// `family()` in a namespace of its own, and a line in list.inc.
struct Family {
  /// Its model_type in transformers, and then those of any multimodal models whose text_config is
  /// one of its own.
  std::vector<std::string_view> model_types;
  std::vector<std::string_view> gguf_architectures;
  /// What transformers takes for the keys that a config.json leaves out, as JSON.
  std::string defaults;
  Architecture (*read)(const Settings& settings);
  std::string_view quantisation;  ///< The quant_method that its checkpoints may have, if any.

  /// What it makes of a text. Only with `text_or_vectors` do a folder's other files decide.
  enum class Gives { text, text_or_vectors, vectors } gives = Gives::text;
  /// For a config with use_bidirectional_attention.
  Architecture (*read_both_ways)(const Settings& settings) = nullptr;
  /// Adds the head of its ...ForSequenceClassification, with one label.
  void (*add_classifier)(const Settings& settings, Architecture& architecture) = nullptr;
};

}  // namespace paceline::families
