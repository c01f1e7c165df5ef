#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

// The files in which sentence-transformers says what surrounds a transformer.

namespace paceline {

inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kSentenceLimitsFile = "sentence_bert_config.json";
inline constexpr const char* kSentencePromptsFile = "config_sentence_transformers.json";

struct SentenceModule {
  std::string type;    ///< The last word of its class's name, such as "Pooling".
  std::string folder;  ///< A plain name, or empty for the model's own.
};

/// In the order in which they run. Empty if the folder has no list.
std::vector<SentenceModule> read_sentence_modules(const std::filesystem::path& folder);
bool has_pooling_module(const std::vector<SentenceModule>& modules);

/// As open_safetensors, for a model that pools. "FOLDER/NAME" is a tensor of a Dense module. The
/// others are found whether the transformer was saved with a head or without.
std::unique_ptr<Checkpoint> open_pooling_checkpoint(const std::filesystem::path& folder);

}  // namespace paceline
