#include "formats/model_config.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/families.h"
#include "formats/json_fields.h"

namespace paceline {
namespace {

// Far beyond any published model, and small enough that a matrix's side fits an int.
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxTokens = 1 << 24;
constexpr int kMaxCount = 1 << 12;

int required_size(const JsonFields& fields, const char* key, int most) {
  const auto size = fields.integer(key, 1, most);
  if (!size) fields.refuse(key, "a whole number");
  return *size;
}

double required_factor(const JsonFields& fields, const char* key) {
  const auto factor = fields.number(key, 1e-6, 1e6);
  if (!factor) fields.refuse(key, "a number");
  return *factor;
}

void refuse_unsupported(const JsonFields& fields) {
  if (fields.string("model_type") != "llama") {
    fields.refuse("model_type", "\"llama\", the one family supported");
  }
  if (const Json* classes = fields.find("architectures")) {
    const auto generates_text = [](const Json& name) {
      return name.is_string() && name.get<std::string>().ends_with("ForCausalLM");
    };
    if (!classes->empty() && std::none_of(classes->begin(), classes->end(), generates_text)) {
      fields.refuse("architectures", "a model that generates text (LlamaForCausalLM)");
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
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (fields.boolean(key).value_or(false)) fields.refuse(key, "false (biases are not supported)");
  }
  const std::string activation = fields.string("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") fields.refuse("hidden_act", "\"silu\"");
}

/// The fields that may stand either at the top of the file or beside the scaling's own.
void read_rotation(const JsonFields& fields, RopeConfig& rope) {
  rope.theta = fields.number("rope_theta", 1, 1e15).value_or(rope.theta);
  if (fields.number("partial_rotary_factor", 0, 1).value_or(1) != 1) {
    fields.refuse("partial_rotary_factor", "1");
  }
}

void read_scaling(const JsonFields& fields, RopeConfig& rope) {
  const bool old_spelling = fields.find("rope_type") == nullptr && fields.find("type") != nullptr;
  const char* type_key = old_spelling ? "type" : "rope_type";
  const std::optional<std::string> type = fields.string(type_key);
  if (type == "linear") {
    rope.scaling = RopeConfig::Scaling::linear;
    rope.factor = required_factor(fields, "factor");
  } else if (type == "llama3") {
    rope.scaling = RopeConfig::Scaling::llama3;
    rope.factor = required_factor(fields, "factor");
    rope.low_frequency_factor = required_factor(fields, "low_freq_factor");
    rope.high_frequency_factor = required_factor(fields, "high_freq_factor");
    rope.original_context = required_size(fields, "original_max_position_embeddings", kMaxTokens);
    if (rope.high_frequency_factor <= rope.low_frequency_factor) {
      fields.refuse("high_freq_factor", "above low_freq_factor");
    }
  } else if (type ? *type != "default" : fields.find("factor") != nullptr) {
    fields.refuse(type_key, R"("default", "linear" or "llama3")");
  }
}

RopeConfig read_rope(const JsonFields& fields) {
  RopeConfig rope;
  read_rotation(fields, rope);
  // transformers 5 renamed rope_scaling to rope_parameters, and moved theta into it.
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (const auto parameters = fields.object(key)) {
      read_rotation(*parameters, rope);
      read_scaling(*parameters, rope);
    }
  }
  return rope;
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

}  // namespace

double yarn_magnitude(double factor, double strength) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

double longrope_magnitude(double factor, int original_context) {
  return factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context));
}

std::optional<ModelConfig> family_traits(const std::string& model_type) {
  const Family* family = find_family(model_type);
  return family == nullptr ? std::nullopt : std::optional(family->traits);
}

ModelConfig read_model_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Json json = read_json_file(path);
  const JsonFields fields(json, path);
  refuse_unsupported(fields);

  // The defaults are those of transformers' LlamaConfig.
  ModelConfig config;
  config.vocabulary = required_size(fields, "vocab_size", kMaxTokens);
  config.hidden_size = required_size(fields, "hidden_size", kMaxWidth);
  config.mlp_size = required_size(fields, "intermediate_size", kMaxWidth);
  config.layers = required_size(fields, "num_hidden_layers", kMaxCount);
  read_heads(fields, config);
  config.max_context = fields.integer("max_position_embeddings", 1, kMaxTokens).value_or(2048);
  config.norm_epsilon = static_cast<float>(fields.number("rms_norm_eps", 0, 1).value_or(1e-6));
  config.tied_embeddings = fields.boolean("tie_word_embeddings").value_or(false);
  config.rope = read_rope(fields);
  return config;
}

}  // namespace paceline
