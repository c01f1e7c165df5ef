#include "formats/gguf/rope.h"

#include <algorithm>
#include <cmath>

#include "formats/size_limits.h"
#include "support/error.h"

namespace paceline::gguf {
namespace {

/// Empty if the model has no such tensor.
std::vector<float> frequency_divisors(const Parts& model, const std::string& name, int pairs) {
  const std::optional<TensorView> tensor = model.find(name);
  if (!tensor) return {};
  // While a file is being fetched, its settings are only checked.
  std::vector<float> divisors(pairs, tensor->data == nullptr ? 1 : 0);
  if (tensor->data != nullptr && tensor->shape == std::vector<std::int64_t>{pairs}) {
    read_floats(*tensor, 0, divisors.size(), divisors.data());
  }
  if (!std::ranges::all_of(divisors, [](float divisor) { return divisor >= kLeastFactor; })) {
    fail(ErrorKind::bad_model, "{}: tensor {} must hold {} positive numbers", model.name(), name,
         pairs);
  }
  return divisors;
}

/// Llama 3's scaling and Phi-3's arrive worked out, as a divisor for each frequency.
void read_listed(const Parts& model, RopeConfig& rope) {
  rope.short_factors = frequency_divisors(model, "rope_freqs.weight", rope.size / 2);
  if (!rope.short_factors.empty()) return;
  rope.short_factors = frequency_divisors(model, "rope_factors_short.weight", rope.size / 2);
  rope.long_factors = frequency_divisors(model, "rope_factors_long.weight", rope.size / 2);
  if (rope.short_factors.empty() != rope.long_factors.empty()) {
    fail(ErrorKind::bad_model, "{} has only one of the tensors rope_factors_short and _long",
         model.name());
  }
}

/// GGUF has one key for a config's attention_factor, which is the magnitude, and for attn_factor,
/// which transformers ignores. Models give the second as the inverse of the usual magnitude.
double given_magnitude(double given, double stretch) {
  const double usual = yarn_magnitude(stretch);
  return given == 0 || std::abs(given * usual - 1) < 1e-5 ? usual : given;
}

}  // namespace

RopeConfig read_rope(const Parts& model, const std::string& prefix, int head_size, int context) {
  const File& file = model.first();
  const auto key = [&](const char* name) { return prefix + "rope." + name; };
  const auto factor = [&](const char* name, double otherwise) {
    return file.number(key(name), kLeastFactor, kMostFactor).value_or(otherwise);
  };
  RopeConfig rope{.size = file.integer(key("dimension_count"), 1, head_size).value_or(head_size)};
  if (rope.size % 2 != 0) file.refuse(key("dimension_count"), "even");
  rope.theta = file.number(key("freq_base"), 1, 1e15).value_or(rope.theta);
  rope.original_context =
      file.integer(key("scaling.original_context_length"), 1, kMaxTokens).value_or(context);
  rope.magnitude = factor("scaling.attn_factor", 1);
  read_listed(model, rope);

  const std::string type_key = key("scaling.type");
  const std::string_view type = file.string(type_key).value_or("linear");
  if (type != "none") rope.factor = factor("scaling.factor", factor("scale_linear", 1));
  if (!rope.short_factors.empty()) {
    if (type != "none" && type != "longrope" && (type != "linear" || rope.factor != 1)) {
      file.refuse(type_key, "none or longrope, in a model with tensors of RoPE factors");
    }
    rope.scaling = RopeConfig::Scaling::listed;
  } else if (type == "yarn") {
    rope.scaling = RopeConfig::Scaling::yarn;
    rope.low_frequency_factor = factor("scaling.yarn_beta_slow", 1);
    rope.high_frequency_factor = factor("scaling.yarn_beta_fast", 32);
    rope.whole_pairs = file.boolean(key("scaling.yarn_truncate")).value_or(true);
    // Older files of OLMo 3 give the usual magnitude as if it came on top.
    if (std::abs(rope.magnitude / yarn_magnitude(rope.factor) - 1) < 1e-5) rope.magnitude = 1;
    rope.magnitude *= given_magnitude(factor("scaling.yarn_attn_factor", 0), rope.factor);
    // These two are Ministral's mscale_all_dim and llama_4_scaling_beta.
    rope.magnitude /= yarn_magnitude(
        rope.factor, file.number(key("scaling.yarn_log_multiplier"), 0, kMostFactor).value_or(0));
    rope.query_growth =
        file.number(prefix + "attention.temperature_scale", 0, kMostFactor).value_or(0);
  } else if (type == "linear" || type == "none") {
    if (rope.factor != 1) rope.scaling = RopeConfig::Scaling::linear;
  } else {
    file.refuse(type_key, "none, linear, yarn, or longrope with its tensors");
  }
  return rope;
}

}  // namespace paceline::gguf
