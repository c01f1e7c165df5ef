#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/tensor_file.h"
#include "model/architecture.h"
#include "paceline/types.h"

namespace paceline {

class Head;
struct HeadParts;

/// Beside a ReDrafter, the only tokens worth guessing. Its own layout has no place for them.
inline constexpr const char* kDraftVocabularyFile = "draft_vocabulary.safetensors";

/// A head's tensors, and which of them were asked for. One that is left over would change no
/// output, so nothing else would show that the head is being run wrongly.
class HeadTensors {
 public:
  explicit HeadTensors(TensorFile file) : file_(std::move(file)) {}

  bool contains(const std::string& name) const { return file_.contains(name); }
  TensorView require(const std::string& name, const std::vector<std::int64_t>& shape) const;
  std::optional<std::vector<std::int64_t>> find_integers(const std::string& name) const;
  void ignore(const std::string& name) const { used_.insert(name); }
  void require_all_used() const;

 private:
  TensorFile file_;
  mutable std::set<std::string> used_;
};

/// A head's folder: a small network that guesses tokens from one target's hidden states.
struct HeadFiles {
  HeadTensors tensors;
  /// The target's layers whose inputs it reads. One past the last stands for the output of the
  /// final norm.
  std::vector<int> feature_layers;
  bool every_output = false;    ///< As FeatureStore takes it.
  std::vector<TokenId> tokens;  ///< What each of its logits stands for.
  std::vector<KvSpec> caches;   ///< One for each layer of keys and values that it keeps.
  std::vector<std::string> warnings;
  std::function<std::unique_ptr<Head>(const HeadParts&)> make;
};

/// Whether the folder's config.json could be a head's. Only its tensors tell for sure.
bool may_be_head(const std::filesystem::path& folder);

/// Nothing if the model is no head. Throws for a head that was not made for a model like `target`.
std::optional<HeadFiles> open_head(const std::filesystem::path& model, const Architecture& target);

}  // namespace paceline
