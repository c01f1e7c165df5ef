#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "formats/tensor_file.h"
#include "model/transformer.h"
#include "paceline/types.h"

namespace paceline {

/// Beside a ReDrafter, the only tokens worth guessing. Its own layout has no place for them.
inline constexpr const char* kDraftVocabularyFile = "draft_vocabulary.safetensors";

struct Eagle3Config {
  Transformer block;         ///< Its one layer, which is Llama's with twice the inputs.
  std::string block_prefix;  ///< Of that layer's tensors.
  bool norm_before_residual = false;
  bool norm_before_fc = false;
  bool fc_norm = false;
  bool norm_output = false;
};

struct ReDrafterConfig {
  int vocabulary = 0;
  int hidden_size = 0;
  int exit_size = 0;
  int layers = 0;
  bool recurrent = true;  ///< If not, its state is the sum of the guesses' embeddings.
};

/// A head's folder: a small network that guesses tokens from one target's hidden states.
struct HeadFiles {
  std::variant<Eagle3Config, ReDrafterConfig> config;
  TensorFile tensors;
  /// The target's layers whose inputs it reads. One past the last stands for the output of the
  /// final norm.
  std::vector<int> feature_layers;
  std::vector<TokenId> tokens;  ///< What each of its logits stands for.
  std::vector<std::string> warnings;
};

/// Whether the folder's config.json could be a head's. Only its tensors tell for sure.
bool may_be_head(const std::filesystem::path& folder);

/// Nothing if the model is no head. Throws for a head that was not made for a model like `target`.
std::optional<HeadFiles> open_head(const std::filesystem::path& model, const Architecture& target);

}  // namespace paceline
