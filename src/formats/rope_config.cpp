#include "formats/rope_config.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "formats/json_fields.h"
#include "formats/size_limits.h"

namespace paceline {
namespace {

// transformers 5 renamed rope_scaling to rope_parameters, moved theta into it, and gave each kind
// of layer its own.
constexpr const char* kParameterKeys[] = {"rope_parameters", "rope_scaling"};
constexpr const char* kOriginalContext = "original_max_position_embeddings";

std::optional<double> optional_factor(const JsonFields& fields, const char* key) {
  return fields.number(key, kLeastFactor, kMostFactor);
}

double required_factor(const JsonFields& fields, const char* key) {
  const auto factor = optional_factor(fields, key);
  if (!factor) fields.refuse(key, "a number");
  return *factor;
}

std::vector<float> factor_list(const JsonFields& fields, const char* key, std::size_t count) {
  const auto is_factor = [](const Json& item) {
    return item.is_number() && item >= kLeastFactor && item <= kMostFactor;
  };
  const Json* list = fields.find(key);
  if (list == nullptr || !list->is_array() || list->size() != count ||
      !std::all_of(list->begin(), list->end(), is_factor)) {
    fields.refuse(key, fmt::format("a list of {} positive numbers", count));
  }
  return list->get<std::vector<float>>();
}

void read_llama3(const JsonFields& fields, RopeConfig& rope) {
  rope.scaling = RopeConfig::Scaling::llama3;
  rope.factor = required_factor(fields, "factor");
  rope.low_frequency_factor = required_factor(fields, "low_freq_factor");
  rope.high_frequency_factor = required_factor(fields, "high_freq_factor");
  if (fields.find(kOriginalContext) == nullptr) fields.refuse(kOriginalContext, "a whole number");
  if (rope.high_frequency_factor <= rope.low_frequency_factor) {
    fields.refuse("high_freq_factor", "above low_freq_factor");
  }
}

void read_yarn(const JsonFields& fields, RopeConfig& rope) {
  rope.scaling = RopeConfig::Scaling::yarn;
  rope.factor = required_factor(fields, "factor");
  rope.low_frequency_factor = optional_factor(fields, "beta_slow").value_or(1);
  rope.high_frequency_factor = optional_factor(fields, "beta_fast").value_or(32);
  if (rope.high_frequency_factor < rope.low_frequency_factor) {
    fields.refuse("beta_fast", "at least beta_slow");
  }
  rope.query_growth = fields.number("llama_4_scaling_beta", 0, kMostFactor).value_or(0);
  rope.whole_pairs = fields.boolean("truncate").value_or(true);
  const double above = fields.number("mscale", 0, kMostFactor).value_or(0);
  const double below = fields.number("mscale_all_dim", 0, kMostFactor).value_or(0);
  rope.magnitude = above > 0 && below > 0
                       ? yarn_magnitude(rope.factor, above) / yarn_magnitude(rope.factor, below)
                       : yarn_magnitude(rope.factor);
}

double longrope_magnitude(double factor, int original_context) {
  return factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context));
}

void read_longrope(const JsonFields& fields, int context, RopeConfig& rope) {
  const std::size_t pairs = rope.size / 2;
  rope.scaling = RopeConfig::Scaling::listed;
  rope.short_factors = factor_list(fields, "short_factor", pairs);
  rope.long_factors = factor_list(fields, "long_factor", pairs);
  const double stretch = static_cast<double>(context) / rope.original_context;
  rope.magnitude = longrope_magnitude(optional_factor(fields, "factor").value_or(stretch),
                                      rope.original_context);
}

/// The fields that may stand either at the top of the file or beside the scaling's own.
void read_rotation(const JsonFields& fields, int head_size, RopeConfig& rope) {
  rope.theta = fields.number("rope_theta", 2, 1e15).value_or(rope.theta);
  rope.original_context =
      fields.integer(kOriginalContext, 2, kMaxTokens).value_or(rope.original_context);
  if (const auto share = fields.number("partial_rotary_factor", 0, 1)) {
    rope.size = static_cast<int>(head_size * *share);
    if (rope.size == 0 || rope.size % 2 != 0) {
      fields.refuse("partial_rotary_factor", "a share of head_dim that is an even number");
    }
  }
}

void read_parameters(const JsonFields& fields, int head_size, int context, RopeConfig& rope) {
  read_rotation(fields, head_size, rope);
  const bool old_spelling = fields.find("rope_type") == nullptr && fields.find("type") != nullptr;
  const char* type_key = old_spelling ? "type" : "rope_type";
  const std::optional<std::string> type = fields.string(type_key);
  // Early Phi-3 files call longrope "su" or "yarn".
  if (type == "longrope" || type == "su" ||
      (type == "yarn" && fields.find("long_factor") != nullptr)) {
    read_longrope(fields, context, rope);
  } else if (type == "yarn") {
    read_yarn(fields, rope);
  } else if (type == "llama3") {
    read_llama3(fields, rope);
  } else if (type == "proportional") {
    make_proportional(rope, head_size, optional_factor(fields, "factor").value_or(1));
  } else if (type == "linear") {
    rope.scaling = RopeConfig::Scaling::linear;
    rope.factor = required_factor(fields, "factor");
  } else if (type ? *type != "default" : fields.find("factor") != nullptr) {
    fields.refuse(type_key,
                  R"("default", "linear", "llama3", "yarn", "longrope" or "proportional")");
  }
  if (rope.scaling == RopeConfig::Scaling::yarn || rope.scaling == RopeConfig::Scaling::listed) {
    rope.magnitude = optional_factor(fields, "attention_factor").value_or(rope.magnitude);
  }
}

}  // namespace

double yarn_magnitude(double factor, double strength) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

void make_proportional(RopeConfig& rope, int head_size, double factor) {
  rope.scaling = RopeConfig::Scaling::listed;
  rope.short_factors.assign(rope.size / 2, static_cast<float>(factor));
  rope.short_factors.resize(head_size / 2, std::numeric_limits<float>::infinity());
  rope.size = head_size;
}

RopeConfig read_rope(const JsonFields& fields, int head_size, int context) {
  RopeConfig rope{.size = head_size, .original_context = std::max(context, 2)};
  read_rotation(fields, head_size, rope);
  for (const char* key : kParameterKeys) {
    if (const auto all = fields.object(key)) {
      read_parameters(all->object("full_attention").value_or(*all), head_size, context, rope);
    }
  }
  return rope;
}

std::optional<RopeConfig> read_window_rope(const JsonFields& fields, int head_size, int context,
                                           RopeConfig usual) {
  usual.original_context = std::max(context, 2);
  for (const char* key : kParameterKeys) {
    const auto all = fields.object(key);
    if (const auto own = all ? all->object("sliding_attention") : std::nullopt) {
      read_parameters(*own, head_size, context, usual);
      return usual;
    }
  }
  return std::nullopt;
}

}  // namespace paceline
