#include "families/pooling_files.h"

#include <algorithm>
#include <limits>

#include "formats/json_fields.h"
#include "formats/sentence_modules.h"
#include "model/pooling.h"
#include "support/error.h"
#include "support/files.h"
#include "support/unicode.h"

namespace paceline::families {
namespace {

namespace fs = std::filesystem;

/// A file that may be missing, which is as if it were empty.
struct OptionalFile {
  explicit OptionalFile(const fs::path& path)
      : json(path_exists(path) ? read_json_file(path) : Json::object()), fields(json, path) {}
  OptionalFile(const OptionalFile&) = delete;
  OptionalFile& operator=(const OptionalFile&) = delete;

  Json json;
  JsonFields fields;
};

struct ModeName {
  const char* name;
  const char* old_flag;
  std::optional<PoolingMode> mode;
};

constexpr ModeName kModeNames[] = {
    {"cls", "pooling_mode_cls_token", PoolingMode::first},
    {"mean", "pooling_mode_mean_tokens", PoolingMode::mean},
    {"max", "pooling_mode_max_tokens", PoolingMode::max},
    {"lasttoken", "pooling_mode_lasttoken", PoolingMode::last},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", std::nullopt},
    {"weightedmean", "pooling_mode_weightedmean_tokens", std::nullopt}};

/// The last word of a class's name.
std::optional<std::string> class_named(const JsonFields& fields, const char* key) {
  const std::optional<std::string> name = fields.string(key);
  return name ? std::optional(name->substr(name->rfind('.') + 1)) : std::nullopt;
}

void read_pooling_module(const JsonFields& fields, PoolingSpec& pooling) {
  Json names = Json::array();
  if (const Json* named = fields.find("pooling_mode")) {
    names = named->is_array() ? *named : Json::array({*named});
  } else {
    for (const ModeName& mode : kModeNames) {
      if (fields.boolean(mode.old_flag) == true) names.push_back(mode.name);
    }
  }
  if (names.empty()) names.push_back("mean");
  const auto* found = std::ranges::find_if(
      kModeNames, [&](const ModeName& mode) { return names == Json::array({mode.name}); });
  if (found == std::end(kModeNames) || !found->mode ||
      (!pooling.both_ways && found->mode != PoolingMode::last)) {
    fail(ErrorKind::bad_model, "{}: the pooling must be {}, but is {}", fields.where(),
         pooling.both_ways ? "one of cls, mean, max and lasttoken" : "lasttoken in a causal model",
         excerpt(names));
  }
  pooling.mode = *found->mode;
  pooling.prompts.are_pooled = fields.boolean("include_prompt").value_or(true);
}

void read_dense_module(const JsonFields& fields, const std::string& folder,
                       Architecture& architecture) {
  using enum PoolingStage::Activation;
  const std::string name = class_named(fields, "activation_function").value_or("Tanh");
  constexpr std::pair<std::string_view, PoolingStage::Activation> kNames[] = {
      {"Identity", none}, {"Tanh", tanh}, {"GELU", gelu}, {"SiLU", silu}};
  const auto* found = std::ranges::find_if(kNames, [&](auto& one) { return one.first == name; });
  if (found == std::end(kNames))
    fields.refuse("activation_function", "Identity, Tanh, GELU or SiLU");
  if (fields.boolean("use_residual") == true) fields.refuse("use_residual", "false");
  add_stage(architecture, folder + "/linear", Settings(fields).size({"out_features"}, kMaxWidth),
            fields.boolean("bias").value_or(true), found->second);
}

void read_modules(const std::vector<SentenceModule>& modules, const fs::path& folder,
                  Architecture& architecture) {
  PoolingSpec& pooling = *architecture.pooling;
  for (std::size_t place = 0; place < modules.size(); ++place) {
    const auto& [type, own_folder] = modules[place];
    const fs::path config = folder / own_folder / "config.json";
    if (place == 0 && type == "Transformer" && own_folder.empty()) continue;
    if (place == 1 && type == "Pooling") {
      read_pooling_module(JsonFields(read_json_file(config), config), pooling);
    } else if (place > 1 && type == "Dense") {
      read_dense_module(JsonFields(read_json_file(config), config), own_folder, architecture);
    } else if (place > 1 && place + 1 == modules.size() && type == "Normalize") {
      pooling.normalizes = true;
    } else {
      fail(ErrorKind::bad_model,
           "{}: the modules must be a Transformer in the model's own folder, Pooling, any Dense "
           "and perhaps Normalize, but number {} is {}",
           (folder / kModulesFile).native(), place, quote_for_error(type));
    }
  }
}

void read_prompts(const JsonFields& fields, PoolingPrompts& prompts) {
  if (const std::optional<JsonFields> listed = fields.object("prompts")) {
    for (const auto& [name, text] : fields.find("prompts")->items()) {
      if (!text.is_string() && !text.is_null()) listed->refuse(name.c_str(), "a string");
      prompts.by_name[name] = text.is_null() ? "" : text.get<std::string>();
    }
  }
  if (const std::optional<std::string> name = fields.string("default_prompt_name")) {
    if (!prompts.by_name.contains(*name)) fields.refuse("default_prompt_name", "one of prompts");
    prompts.usual = prompts.by_name[*name];
  }
}

/// The key has moved twice.
bool reads_sigmoid(const JsonFields& config, const JsonFields& prompts_file) {
  const std::optional<JsonFields> nested = config.object("sentence_transformers");
  const std::pair<const JsonFields*, const char*> places[] = {
      {&prompts_file, "activation_fn"},
      {nested ? &*nested : &config, "activation_fn"},
      {&config, "sbert_ce_default_activation_function"}};
  for (const auto& [fields, key] : places) {
    const std::optional<std::string> name = class_named(*fields, key);
    if (!name) continue;
    if (name != "Sigmoid" && name != "Identity") fields->refuse(key, "Sigmoid or Identity");
    return name == "Sigmoid";
  }
  return true;
}

void read_text_limits(const fs::path& folder, Architecture& architecture) {
  const OptionalFile limits(folder / kSentenceLimitsFile);
  const OptionalFile tokenizer(folder / "tokenizer_config.json");
  // A tokenizer without a limit has 1e30.
  const double most = std::numeric_limits<double>::max();
  std::optional<double> usual = limits.fields.number("max_seq_length", 1, most);
  if (!usual) usual = tokenizer.fields.number("model_max_length", 1, most);
  if (usual && *usual < architecture.max_context) {
    architecture.usual_context = static_cast<int>(*usual);
  }
  architecture.pooling->prompts.lowers_case = limits.fields.boolean("do_lower_case") == true;
}

/// For an encoder without a Pooling module. Refuses any other head than those of pretraining.
bool is_classifier(const JsonFields& config) {
  const Json* classes = config.find("architectures");
  if (classes == nullptr || classes->empty()) return false;
  const std::string name = classes->front().is_string() ? classes->front().get<std::string>() : "";
  if (name.ends_with("Model") || name.ends_with("ForMaskedLM") ||
      name.ends_with("ForPreTraining")) {
    return false;
  }
  if (!name.ends_with("ForSequenceClassification")) {
    config.refuse("architectures", "a model that embeds, or one for sequence classification");
  }
  const Json* labels = config.find("id2label");
  if (labels == nullptr ? config.integer("num_labels", 1, kMaxWidth) != 1 : labels->size() != 1) {
    config.refuse("id2label", "one label, as a reranker has");
  }
  return true;
}

Architecture read_layers(const Family& family, const JsonFields& config) {
  const Settings settings(config);
  if (family.gives == Family::Gives::vectors) return family.read(settings);
  settings.require_usual({"attn_logit_softcapping"}, 0, "soft capping");
  if (config.boolean("use_bidirectional_attention") == true) {
    if (family.read_both_ways == nullptr) config.refuse("use_bidirectional_attention", "false");
    return family.read_both_ways(settings);
  }
  if (config.boolean("is_causal") == false) config.refuse("is_causal", "true");
  Architecture architecture = family.read(settings);
  start_pooling(architecture, std::string(architecture.embedding.layouts[0][0].name));
  return architecture;
}

}  // namespace

bool is_for_pooling(const Family& family, const fs::path& folder) {
  return family.gives == Family::Gives::vectors ||
         (family.gives == Family::Gives::text_or_vectors &&
          has_pooling_module(read_sentence_modules(folder)));
}

Architecture read_for_pooling(const Family& family, const JsonFields& config,
                              const fs::path& folder) {
  Architecture architecture = read_layers(family, config);
  architecture.family = family.model_types.front();
  PoolingSpec& pooling = *architecture.pooling;
  const std::vector<SentenceModule> modules = read_sentence_modules(folder);
  read_modules(modules, folder, architecture);
  read_text_limits(folder, architecture);
  const OptionalFile prompts(folder / kSentencePromptsFile);
  read_prompts(prompts.fields, pooling.prompts);

  if (!has_pooling_module(modules) && is_classifier(config)) {
    family.add_classifier(Settings(config), architecture);
  } else if (prompts.fields.string("model_type") != "CrossEncoder") {
    return architecture;
  }
  if (pooling.width != 1)
    prompts.fields.refuse("model_type", "that of a model that gives one score");
  pooling.task = Task::score;
  pooling.has_sigmoid = reads_sigmoid(config, prompts.fields);
  return architecture;
}

}  // namespace paceline::families
