#include "heads/head_files.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "families/readers.h"
#include "formats/json_fields.h"
#include "formats/safetensors.h"
#include "formats/size_limits.h"
#include "formats/torch_file.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr std::string_view kReDrafterType = "recurrent_drafting_drafter";
constexpr const char* kFeatureLayersKey = "eagle_aux_hidden_state_layer_ids";

bool says_it_is_a_head(const JsonFields& fields) {
  return fields.string("model_type") == kReDrafterType ||
         fields.find("speculators_model_type") != nullptr ||
         fields.find("draft_vocab_size") != nullptr;
}

TensorFile open_head_tensors(const std::filesystem::path& folder) {
  if (path_exists(folder / kWeightsFile)) return SafetensorsFile(folder / kWeightsFile);
  if (path_exists(folder / kTorchWeightsFile)) return TorchFile(folder / kTorchWeightsFile);
  fail(ErrorKind::bad_model, "{} has neither {} nor {}", folder.native(), kWeightsFile,
       kTorchWeightsFile);
}

class HeadReader {
 public:
  HeadReader(const std::filesystem::path& folder, const JsonFields& fields,
             const Architecture& target, HeadFiles& head)
      : folder_(folder), fields_(fields), target_(target), head_(head) {}

  void read_eagle3(const Json& file) {
    if (fields_.string("speculators_model_type").value_or("eagle3") != "eagle3")
      fields_.refuse("speculators_model_type", "eagle3");
    const bool nested = fields_.object("transformer_layer_config").has_value();
    Json block = {{"max_position_embeddings", 2048}};
    block.update(nested ? file.at("transformer_layer_config") : file);
    const JsonFields block_fields(block, fields_.where());
    const auto flag = [&](const char* key) { return fields_.boolean(key).value_or(false); };
    const bool flat_names = head_.tensors.contains("midlayer.hidden_norm.weight");
    Eagle3Config config{.block = families::read_transformer(Settings(block_fields)),
                        .block_prefix = flat_names ? "midlayer." : "layers.0.",
                        .norm_before_residual = flag("norm_before_residual"),
                        .norm_before_fc = flag("norm_before_fc"),
                        .fc_norm = flag("fc_norm"),
                        .norm_output = flag("norm_output")};
    if (!head_.tensors.contains(config.block_prefix + "hidden_norm.weight"))
      refuse("it has no hidden_norm, so it is not EAGLE-3; earlier EAGLEs are not supported");
    if (config.block.layers != 1) fields_.refuse("num_hidden_layers", "1");
    families::read_window(Settings(block_fields), config.block);

    const int width = config.block.outline.hidden_size;
    const int vocabulary = config.block.outline.vocabulary;
    check_width(fields_.integer("target_hidden_size", 1, kMaxWidth).value_or(width));
    if (!head_.tensors.contains("embed_tokens.weight")) check_width(width);
    check_vocabulary(vocabulary);
    read_feature_layers();
    const int logits = fields_.integer("draft_vocab_size", 1, kMaxTokens).value_or(vocabulary);
    auto offsets = head_.tensors.find_integers("d2t").value_or(std::vector<std::int64_t>(logits));
    for (int logit = 0; logit < std::ssize(offsets); ++logit) {
      const std::int64_t offset = std::clamp<std::int64_t>(offsets[logit], -kMaxTokens, kMaxTokens);
      add_token(logit + offset, vocabulary);
    }
    head_.config = std::move(config);
  }

  void read_redrafter() {
    const ReDrafterConfig config{.vocabulary = size("vocab_size", 1, kMaxTokens),
                                 .hidden_size = size("hidden_size", 1, kMaxWidth),
                                 .exit_size = size("exit_dim", 1, kMaxWidth),
                                 .layers = size("num_draft_layers", 0, kMaxCount),
                                 .recurrent = fields_.boolean("rnn").value_or(false)};
    check_width(config.hidden_size);
    check_vocabulary(config.vocabulary);
    head_.config = config;
    head_.feature_layers = {target_.layer_count()};

    std::vector<std::int64_t> ids(config.vocabulary);
    std::iota(ids.begin(), ids.end(), 0);
    if (path_exists(folder_ / kDraftVocabularyFile))
      ids = SafetensorsFile(folder_ / kDraftVocabularyFile).find_integers("ids").value_or(ids);
    for (const std::int64_t id : ids) add_token(id, config.vocabulary);
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    fail(ErrorKind::bad_model, "{} cannot draft for this model: {}", folder_.native(), reason);
  }

  int size(const char* key, int least, int most) const {
    const std::optional<int> value = fields_.integer(key, least, most);
    if (!value) fields_.refuse(key, "a whole number");
    return *value;
  }

  void check_width(int width) const {
    if (width == target_.hidden_size) return;
    refuse(fmt::format("it has a width of {}, and the model {}", width, target_.hidden_size));
  }

  /// One tokenizer is padded to other sizes by other models, but never by this much.
  void check_vocabulary(int vocabulary) const {
    if (std::abs(vocabulary - target_.vocabulary) <= target_.vocabulary / 100) return;
    refuse(
        fmt::format("it has a vocabulary of {}, and the model {}", vocabulary, target_.vocabulary));
  }

  void add_token(std::int64_t token, int vocabulary) {
    if (token < 0 || token >= vocabulary)
      refuse(fmt::format("it guesses the token {}, which is outside its vocabulary", token));
    head_.tokens.push_back(static_cast<TokenId>(token));
  }

  void read_feature_layers() {
    std::vector<int>& layers = head_.feature_layers;
    // SpecForge's key, under eagle_config, counts the outputs of layers.
    const bool counts_inputs = fields_.find(kFeatureLayersKey) != nullptr;
    const JsonFields holder =
        counts_inputs ? fields_ : fields_.object("eagle_config").value_or(fields_);
    if (const Json* listed = holder.find(kFeatureLayersKey)) {
      if (!listed->is_array() || listed->size() != 3)
        holder.refuse(kFeatureLayersKey, "a list of three layers");
      for (const Json& item : *listed) {
        const auto layer = whole_number(item, 0, kMaxCount);
        if (!layer) holder.refuse(kFeatureLayersKey, "a list of three layers");
        layers.push_back(static_cast<int>(*layer) + (counts_inputs ? 0 : 1));
      }
    } else {
      layers = {2, target_.layer_count() / 2, target_.layer_count() - 3};
      head_.warnings.push_back(fmt::format("{} does not say which layers it reads; assuming {}",
                                           folder_.native(), fmt::join(layers, ", ")));
    }
    if (std::ranges::min(layers) < 0 || std::ranges::max(layers) >= target_.layer_count()) {
      refuse(fmt::format("it reads the layers {}, and the model has {} layers",
                         fmt::join(layers, ", "), target_.layer_count()));
    }
  }

  const std::filesystem::path& folder_;
  const JsonFields& fields_;
  const Architecture& target_;
  HeadFiles& head_;
};

}  // namespace

bool may_be_head(const std::filesystem::path& folder) {
  const Json file = read_config_json(folder / "config.json");
  const JsonFields fields(file, folder / "config.json");
  return says_it_is_a_head(fields) || fields.integer("num_hidden_layers", 1, kMaxCount) == 1;
}

std::optional<HeadFiles> open_head(const std::filesystem::path& model, const Architecture& target) {
  if (!path_exists(model / "config.json") || !may_be_head(model)) return std::nullopt;
  const Json file = read_config_json(model / "config.json");
  const JsonFields fields(file, model / "config.json");
  if (!says_it_is_a_head(fields) && path_exists(model / kShardIndexFile)) return std::nullopt;
  HeadFiles head{.tensors = open_head_tensors(model)};
  if (!says_it_is_a_head(fields) && !head.tensors.contains("fc.weight")) return std::nullopt;

  HeadReader reader(model, fields, target, head);
  if (fields.string("model_type") == kReDrafterType) {
    reader.read_redrafter();
  } else {
    reader.read_eagle3(file);
  }
  if (head.tokens.empty()) fail(ErrorKind::bad_model, "{} has no tokens to guess", model.native());
  return head;
}

}  // namespace paceline
