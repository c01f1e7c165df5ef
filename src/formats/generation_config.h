#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "paceline/types.h"

namespace paceline {

/// How a model's authors ask for it to be decoded.
struct GenerationConfig {
  std::vector<TokenId> eos_tokens;  ///< Distinct, and not checked against the vocabulary's size.
  std::vector<TokenId> suppressed_tokens;  ///< Never to be written. Not checked either.
  std::optional<TokenId> bos_token;
  std::optional<TokenId> pad_token;
  std::optional<bool> do_sample;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

/// Reads a folder's generation_config.json, and adds the EOS and BOS ids of its config.json. Either
/// file may be absent. A GGUF file holds the same in its metadata.
GenerationConfig read_generation_config(const std::filesystem::path& model);

}  // namespace paceline
