#include "engine/tuning.h"

#include <algorithm>

#include "options/checks.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr Tuning kCpuTuning{.weights = WeightType::q8,
                            .draft_weights = WeightType::q8,
                            .kv_type = KvType::q8,
                            .max_seqs = 64,
                            .rows = 512,
                            .steps_per_schedule = 1,
                            .logit_bytes = 48 * kMiB,
                            .pool_share = 0.75,
                            .pool_is_lazy = true};

constexpr Tuning kCudaTuning{.weights = WeightType::bf16,
                             .draft_weights = WeightType::bf16,
                             .kv_type = KvType::f16,
                             .max_seqs = 256,
                             .rows = 4096,
                             .steps_per_schedule = 8,
                             .logit_bytes = 512 * kMiB,
                             .pool_share = 0.85,
                             .pool_is_lazy = false};

bool is_precise(WeightType type) { return type == WeightType::f32 || type == WeightType::bf16; }

}  // namespace

Tuning tune(const EngineOptions& options) {
  check_engine_options(options);
  const bool on_cpu = options.device == "cpu";
  Tuning tuning = on_cpu ? kCpuTuning : kCudaTuning;
  tuning.weights = options.weights.value_or(tuning.weights);
  if (!on_cpu) tuning.draft_weights = tuning.weights;
  tuning.kv_type = options.kv_type.value_or(tuning.kv_type);
  tuning.max_seqs = options.max_seqs.value_or(tuning.max_seqs);
  tuning.rows = options.max_batch_tokens.value_or(tuning.rows);
  tuning.steps_per_schedule = options.steps_per_schedule.value_or(tuning.steps_per_schedule);
  return tuning;
}

Tuning tune(const EngineOptions& options, const OpenModel& model) {
  Tuning tuning = tune(options);
  // An 8-bit cache adds little to the error of quantised weights. But biases give keys a large
  // constant part, which would use up the range of each token's one scale.
  if (is_precise(tuning.weights) ||
      std::ranges::any_of(model.architecture.keys_and_values, &KvSpec::biased))
    tuning.kv_type = options.kv_type.value_or(KvType::f16);

  if (!model.architecture.is_gguf) return tuning;
  if (options.device != "cpu") {
    fail(ErrorKind::bad_model, "{} is a GGUF, which the device {} cannot run; give safetensors",
         model.checkpoint->name(), options.device);
  }
  tuning.weights = options.weights.value_or(WeightType::stored);
  tuning.draft_weights = WeightType::stored;
  return tuning;
}

int context_limit(const Outline& model, const EngineOptions& options) {
  const int usual = model.usual_context > 0 ? model.usual_context : model.max_context;
  const int limit = options.max_model_len.value_or(usual);
  if (limit >= 1 && limit <= model.max_context) return limit;
  fail(ErrorKind::invalid_argument,
       "max_model_len, for this model, must be from 1 to {}, but is {}", model.max_context, limit);
}

WeightType head_weights(const Tuning& tuning) {
  return is_precise(tuning.weights) ? tuning.weights : WeightType::q4;
}

}  // namespace paceline
