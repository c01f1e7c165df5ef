#include "lora/peft.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "formats/json_fields.h"
#include "formats/peft_files.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "support/error.h"
#include "support/unicode.h"
#include "text/tokenizer/pattern.h"

namespace paceline {
namespace {

constexpr std::string_view kWrapperPrefix = "base_model.model.";
constexpr std::string_view kDownSuffix = ".lora_A.weight";
constexpr std::string_view kUpSuffix = ".lora_B.weight";
constexpr double kMaxAlpha = 1e9;
constexpr std::size_t kMaxAlphaPatterns = 4096;

/// With any of these, PEFT computes something else than base + scale * B A.
constexpr const char* kVariants[] = {"use_dora",
                                     "lora_bias",
                                     "modules_to_save",
                                     "trainable_token_indices",
                                     "layer_replication",
                                     "target_parameters",
                                     "alora_invocation_tokens",
                                     "use_qalora",
                                     "use_bdlora",
                                     "arrow_config",
                                     "kasa_config"};

void refuse_variants(const JsonFields& config) {
  if (config.string("peft_type") != "LORA") config.refuse("peft_type", R"("LORA")");
  if (config.string("bias").value_or("none") != "none") config.refuse("bias", R"("none")");
  for (const char* key : kVariants) {
    const Json* value = config.find(key);
    if (value == nullptr || *value == false || value->empty()) continue;
    fail(ErrorKind::bad_model,
         "{}: {} is {}, which is not supported; merge such an adapter into its model",
         config.where(), key, excerpt(*value));
  }
  // The others, such as PiSSA, also change the base's weights when PEFT loads the adapter.
  const Json* start = config.find("init_lora_weights");
  if (start != nullptr && !start->is_boolean() && *start != "gaussian" && *start != "eva" &&
      *start != "orthogonal") {
    config.refuse("init_lora_weights", "true, false, gaussian, eva or orthogonal");
  }
}

/// The factor of each module, as PEFT works it out.
class Scales {
 public:
  explicit Scales(const JsonFields& config)
      : alpha_(config.number("lora_alpha", -kMaxAlpha, kMaxAlpha).value_or(8)),
        by_root_(config.boolean("use_rslora").value_or(false)) {
    const std::optional<JsonFields> alphas = config.object("alpha_pattern");
    if (!alphas) return;
    const Json& patterns = *config.find("alpha_pattern");
    if (patterns.size() > kMaxAlphaPatterns) {
      config.refuse("alpha_pattern", fmt::format("at most {} patterns", kMaxAlphaPatterns));
    }
    for (const auto& item : patterns.items()) {
      patterns_.emplace_back(
          Pattern::regex(fmt::format(R"(^(.*\.)?({})$)", item.key())),
          alphas->number(item.key().c_str(), -kMaxAlpha, kMaxAlpha).value_or(alpha_));
    }
  }

  float of(std::string_view module, int rank) const {
    return static_cast<float>(alpha_of(module) / (by_root_ ? std::sqrt(rank) : rank));
  }

 private:
  double alpha_of(std::string_view module) const {
    for (const auto& [pattern, alpha] : patterns_) {
      bool matches = false;
      pattern.partition(module, [&](std::size_t, std::size_t, bool match) { matches |= match; });
      if (matches) return alpha;
    }
    return alpha_;
  }

  double alpha_;
  bool by_root_;
  std::vector<std::pair<Pattern, double>> patterns_;
};

/// A multimodal model's other parts are never run, so what adapts them changes no text.
bool adapts_other_media(std::string_view module) {
  if (module.starts_with("model.")) module.remove_prefix(std::string_view("model.").size());
  constexpr std::string_view kParts[] = {"vision_tower.", "visual.",       "multi_modal_projector.",
                                         "audio_tower.",  "embed_vision.", "embed_audio."};
  return std::ranges::any_of(kParts, [&](auto part) { return module.starts_with(part); });
}

std::string adapted_tensor(std::string_view module) {
  for (const std::string_view text_part :
       {"model.language_model.model.", "model.language_model.", "language_model.model."}) {
    if (module.starts_with(text_part))
      return fmt::format("model.{}.weight", module.substr(text_part.size()));
  }
  return fmt::format("{}.weight", module);
}

LoraModule read_module(const TensorFile& file, const std::string& stem) {
  const auto factor = [&](std::string_view suffix) {
    const std::string name = stem + std::string(suffix);
    const std::optional<TensorView> tensor = file.find(name);
    if (!tensor || tensor->shape.size() != 2)
      fail(ErrorKind::bad_model, "{} has no matrix {}", file.name(), name);
    return *tensor;
  };
  LoraModule module{factor(kDownSuffix), factor(kUpSuffix)};
  const std::int64_t rank = module.down.shape[0];
  if (rank != module.up.shape[1] || rank < 1 || rank > kMaxLoraRank) {
    fail(ErrorKind::bad_model,
         "{}: {} must have one rank from 1 to {}, but lora_A has {} and lora_B {}", file.name(),
         stem, kMaxLoraRank, rank, module.up.shape[1]);
  }
  return module;
}

std::shared_ptr<const TensorFile> open_tensors(const std::filesystem::path& folder) {
  if (!path_exists(folder / kAdapterWeightsFile) && path_exists(folder / kAdapterTorchFile))
    return std::make_shared<TorchFile>(folder / kAdapterTorchFile);
  return std::make_shared<SafetensorsFile>(folder / kAdapterWeightsFile);
}

}  // namespace

PeftAdapter open_peft(const std::filesystem::path& folder) {
  const Json json = read_json_file(folder / kAdapterConfigFile);
  const JsonFields config(json, folder / kAdapterConfigFile);
  refuse_variants(config);
  const Scales scales(config);
  const Json* ranks = config.find("rank_pattern");
  const bool has_one_rank = ranks == nullptr || ranks->empty();
  const int rank = config.integer("r", 1, kMaxLoraRank).value_or(8);

  PeftAdapter adapter{.folder = folder, .tensors = open_tensors(folder)};
  const TensorFile& file = *adapter.tensors;
  adapter.files = {folder / kAdapterConfigFile, file.name()};
  for (const std::string& tensor : file.tensor_names()) {
    const bool is_plain = std::ranges::all_of(tensor, [](char c) { return c > ' ' && c <= '~'; });
    if (!is_plain || !tensor.starts_with(kWrapperPrefix) ||
        !(tensor.ends_with(kDownSuffix) || tensor.ends_with(kUpSuffix))) {
      fail(
          ErrorKind::bad_model,
          "{} has the tensor {}, but only lora_A and lora_B of linear layers can be applied; merge "
          "such an adapter into its model",
          file.name(), is_plain ? excerpt(tensor) : quote_for_error(tensor));
    }
    const std::string stem = tensor.substr(0, tensor.size() - kDownSuffix.size());
    const std::string name = stem.substr(std::min(kWrapperPrefix.size(), stem.size()));
    if (adapts_other_media(name)) continue;
    LoraModule module = read_module(file, stem);
    if (has_one_rank && module.rank() != rank) {
      config.refuse("r", fmt::format("{}, the rank of {}", module.rank(), name));
    }
    module.scale = scales.of(name, module.rank());
    adapter.modules[adapted_tensor(name)] = std::move(module);
  }
  if (adapter.modules.empty())
    fail(ErrorKind::bad_model, "{} adapts no layer of a language model", file.name());
  return adapter;
}

}  // namespace paceline
