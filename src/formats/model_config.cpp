#include "formats/model_config.h"

#include <fmt/format.h>

#include <cmath>

#include "formats/families.h"
#include "formats/json_fields.h"
#include "formats/rope_config.h"
#include "formats/size_limits.h"
#include "support/error.h"

namespace paceline {
namespace {

/// The multimodal model whose text part runs. That part's settings are in text_config.
constexpr std::string_view kMultimodalType = "gemma3";
constexpr std::string_view kMultimodalFamily = "gemma3_text";

int required_size(const JsonFields& fields, const char* key, int most) {
  const auto size = fields.integer(key, 1, most);
  if (!size) fields.refuse(key, "a whole number");
  return *size;
}

std::optional<float> optional_scale(const JsonFields& fields, const char* key) {
  return fields.number(key, kLeastFactor, kMostFactor);
}

const Family& family_of(const JsonFields& fields) {
  const std::string type = fields.string("model_type").value_or("");
  const Family* family = find_family(type == kMultimodalType ? kMultimodalFamily : type);
  if (family == nullptr) {
    std::vector<std::string_view> names = {kMultimodalType};
    for (const Family& known : families()) names.emplace_back(known.traits.family);
    std::ranges::sort(names);
    fields.refuse("model_type", fmt::format("one of {}", fmt::join(names, ", ")));
  }
  return *family;
}

/// The keys that the family reads, each with the file's value or else its default.
Json settings_of(const Family& family, const Json& file) {
  Json settings = parse_json(kCommonSettings, "the common settings");
  settings.update(parse_json(family.settings, family.traits.family));
  for (const auto& [key, value] : settings.items()) {
    if (const auto given = file.find(key); given != file.end()) value = *given;
  }
  return settings;
}

void refuse_unsupported(const JsonFields& fields) {
  if (const Json* classes = fields.find("architectures")) {
    const auto generates_text = [](const Json& item) {
      const std::string name = item.is_string() ? item.get<std::string>() : "";
      return name.ends_with("ForCausalLM") || name.ends_with("ForConditionalGeneration");
    };
    if (!classes->empty() && std::none_of(classes->begin(), classes->end(), generates_text)) {
      fields.refuse("architectures", "a model that generates text, such as LlamaForCausalLM");
    }
  }
  for (const char* key : {"quantization_config", "quantization"}) {
    if (const auto scheme = fields.object(key)) {
      const Json* method = scheme->find("quant_method");
      fail(ErrorKind::bad_model,
           "{}: quantised checkpoints{} are not supported; give the model in f32, f16 or bf16",
           scheme->where(), method == nullptr ? "" : " of the kind " + excerpt(*method));
    }
  }
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (fields.find(key) != nullptr) fields.refuse(key, "null (soft caps are not supported)");
  }
  if (fields.boolean("use_bidirectional_attention").value_or(false)) {
    fields.refuse("use_bidirectional_attention", "false");
  }
}

void read_heads(const JsonFields& fields, ModelConfig& config) {
  config.query_heads = required_size(fields, "num_attention_heads", kMaxCount);
  config.kv_heads =
      fields.integer("num_key_value_heads", 1, kMaxCount).value_or(config.query_heads);
  if (config.query_heads % config.kv_heads != 0) {
    fields.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  }
  config.head_size =
      fields.integer("head_dim", 2, kMaxCount).value_or(config.hidden_size / config.query_heads);
  if (config.head_size == 0 || config.head_size > kMaxCount || config.head_size % 2 != 0) {
    fields.refuse("head_dim", "an even number (by default hidden_size / num_attention_heads)");
  }
}

void read_activation(const JsonFields& fields, ModelConfig& config) {
  const char* key =
      fields.find("hidden_activation") != nullptr ? "hidden_activation" : "hidden_act";
  const std::optional<std::string> name = fields.string(key);
  if (name == "silu" || name == "swish") {
    config.activation = Activation::silu;
  } else if (name == "gelu_pytorch_tanh" || name == "gelu_new") {
    config.activation = Activation::gelu_tanh;
  } else if (name) {
    fields.refuse(key, R"("silu" or "gelu_pytorch_tanh")");
  }
}

void read_biases_and_scales(const JsonFields& fields, ModelConfig& config) {
  if (const auto biased = fields.boolean("attention_bias")) {
    config.qkv_bias = config.output_bias = *biased;
  }
  config.mlp_bias = fields.boolean("mlp_bias").value_or(false);
  config.embedding_scale = optional_scale(fields, "embedding_multiplier").value_or(1);
  config.residual_scale = optional_scale(fields, "residual_multiplier").value_or(1);
  config.logit_divisor = optional_scale(fields, "logits_scaling").value_or(1);
  config.attention_scale = optional_scale(fields, "attention_multiplier");
  if (const auto size = optional_scale(fields, "query_pre_attn_scalar")) {
    config.attention_scale = 1 / std::sqrt(*size);
  }
}

/// Reads a list that says `yes` or `no` of each layer, as the set of those that it says `yes` of.
std::optional<LayerSet> marked_layers(const JsonFields& fields, const char* key, int layers,
                                      const Json& yes, const Json& no) {
  const Json* marks = fields.find(key);
  if (marks == nullptr) return std::nullopt;
  LayerSet set;
  for (int layer = 0; layer < layers; ++layer) {
    if (!marks->is_array() || std::ssize(*marks) < layers ||
        (marks->at(layer) != yes && marks->at(layer) != no)) {
      fields.refuse(key, fmt::format("a list of {} or {} for each layer", yes.dump(), no.dump()));
    }
    if (marks->at(layer) == yes) set.listed.push_back(layer);
  }
  return set;
}

void read_unrotated_layers(const JsonFields& fields, ModelConfig& config) {
  LayerSet& layers = config.unrotated_layers;
  layers.period = fields.integer("no_rope_layer_interval", 1, kMaxCount).value_or(layers.period);
  // Despite the key's name, 1 marks a layer that has RoPE.
  layers = marked_layers(fields, "no_rope_layers", config.layers, 0, 1).value_or(layers);
}

void read_window(const JsonFields& fields, ModelConfig& config) {
  if (!fields.boolean("use_sliding_window").value_or(true)) return;
  config.sliding_window = fields.integer("sliding_window", 1, kMaxTokens).value_or(0);

  LayerSet& full = config.unwindowed_layers;
  full.period = fields.integer("sliding_window_pattern", 1, kMaxCount).value_or(full.period);
  const int first_window = fields.integer("max_window_layers", 0, kMaxCount).value_or(0);
  const LayerSet& unrotated = config.unrotated_layers;
  const bool has_unrotated = unrotated.period > 0 || !unrotated.listed.empty();
  for (int layer = 0; layer < config.layers; ++layer) {
    if (layer < first_window || (has_unrotated && !unrotated.contains(layer))) {
      full.listed.push_back(layer);
    }
  }
  full = marked_layers(fields, "layer_types", config.layers, "full_attention", "sliding_attention")
             .value_or(full);
}

void read_experts(const JsonFields& fields, ModelConfig& config) {
  ExpertConfig& experts = config.experts;
  // The first is transformers 5's name.
  const char* key =
      fields.find("num_local_experts") != nullptr ? "num_local_experts" : "num_experts";
  experts.count = fields.integer(key, 0, kMaxCount).value_or(0);
  if (experts.count == 0) return;
  experts.chosen = required_size(fields, "num_experts_per_tok", experts.count);
  experts.mlp_size = required_size(fields, "moe_intermediate_size", kMaxWidth);
  experts.normalised = fields.boolean("norm_topk_prob").value_or(false);

  const int step = fields.integer("decoder_sparse_step", 1, kMaxCount).value_or(1);
  for (int layer = 0; layer < config.layers; ++layer) {
    if ((layer + 1) % step != 0) experts.dense_layers.listed.push_back(layer);
  }
  if (const Json* dense = fields.find("mlp_only_layers")) {
    for (const Json& item : *dense) {
      const auto layer = whole_number(item, 0, kMaxCount);
      if (!layer) fields.refuse("mlp_only_layers", "a list of layers");
      experts.dense_layers.listed.push_back(static_cast<int>(*layer));
    }
  }
}

}  // namespace

std::optional<ModelConfig> family_traits(const std::string& model_type) {
  const Family* family = find_family(model_type);
  return family == nullptr ? std::nullopt : std::optional(family->traits);
}

ModelConfig read_model_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json_file(path);
  const JsonFields file(json, path);
  const Family& family = family_of(file);
  refuse_unsupported(file);
  const auto text =
      file.string("model_type") == kMultimodalType ? file.object("text_config") : std::nullopt;
  if (text) refuse_unsupported(*text);
  return read_settings(family, text ? json.at("text_config") : json, text.value_or(file).where());
}

ModelConfig read_settings(const Family& family, const Json& object, const std::string& where) {
  const Json settings = settings_of(family, object);
  const JsonFields fields(settings, where);
  ModelConfig config = family.traits;
  config.vocabulary = required_size(fields, "vocab_size", kMaxTokens);
  config.hidden_size = required_size(fields, "hidden_size", kMaxWidth);
  config.mlp_size = required_size(fields, "intermediate_size", kMaxWidth);
  config.layers = required_size(fields, "num_hidden_layers", kMaxCount);
  config.max_context = required_size(fields, "max_position_embeddings", kMaxTokens);
  config.norm_epsilon = static_cast<float>(fields.number("rms_norm_eps", 0, 1).value_or(1e-6));
  config.tied_embeddings = fields.boolean("tie_word_embeddings").value_or(false);
  read_heads(fields, config);
  read_activation(fields, config);
  read_biases_and_scales(fields, config);
  read_rope(fields, config);
  read_unrotated_layers(fields, config);
  read_window(fields, config);
  read_experts(fields, config);
  return config;
}

}  // namespace paceline
