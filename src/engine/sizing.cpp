#include "engine/sizing.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "base/numbers.h"
#include "decode/rules.h"
#include "model/decoder.h"

namespace paceline {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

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

constexpr std::size_t kMaxCachedBytes = 1024 * kMiB;
constexpr std::int64_t kMaxPoolTokens = std::int64_t{1} << 30;  // A Slot has 31 bits.
constexpr std::size_t kMaxPoolBlocks = kMaxPoolTokens / kBlockTokens;
constexpr int kDraftPoolDivisor = 4;
constexpr int kDraftRows = 512;
constexpr int kDraftLogitRows = 64;

template <class T>
void check_option(std::string_view name, std::optional<T> value, std::type_identity_t<T> low,
                  std::type_identity_t<T> high) {
  if (!value || (*value >= low && *value <= high)) return;
  fail(ErrorKind::invalid_argument, "{} must be from {} to {}, but is {}", name, low, high, *value);
}

bool is_precise(WeightType type) { return type == WeightType::f32 || type == WeightType::bf16; }

// An estimate of what a step needs beside the pool: activations, logits and the guesses' scratch.
std::size_t working_bytes(const ModelConfig& config, const ModelLimits& limits,
                          std::size_t block_bytes) {
  // A back end also keeps the inputs of one product, rounded to the weights' precision.
  const int widest = std::max(config.mlp_size, config.experts.chosen * config.hidden_size);
  return activation_bytes(config, limits) + sizeof(float) * limits.rows * widest +
         divide_up(limits.logit_rows, kBlockTokens) * block_bytes;
}

std::size_t asked_blocks(const EngineOptions& options, const PoolMemory& memory) {
  const std::size_t blocks = options.kv_tokens ? divide_up(*options.kv_tokens, kBlockTokens)
                                               : divide_up(*options.kv_memory, memory.block_bytes);
  if (blocks > memory.available / memory.block_bytes) {
    fail(ErrorKind::device, "a KV pool of {} tokens needs {} MiB, but only {} MiB are available",
         blocks * kBlockTokens, divide_up(blocks * memory.block_bytes, kMiB),
         memory.available / kMiB);
  }
  return blocks;
}

std::size_t default_blocks(const ModelConfig& config, const ModelLimits& limits,
                           const Tuning& tuning, const PoolMemory& memory) {
  const std::size_t working = working_bytes(config, limits, memory.block_bytes);
  const auto left = static_cast<double>(memory.available - std::min(working, memory.available));
  const double pools =
      1 + static_cast<double>(memory.draft_pools) / kDraftPoolDivisor +
      static_cast<double>(memory.feature_bytes) / static_cast<double>(memory.block_bytes);
  const auto fit = static_cast<std::size_t>(left * tuning.pool_share / pools) / memory.block_bytes;
  if (fit == 0) {
    fail(ErrorKind::device,
         "no memory is left for the KV pool: {} MiB are available, and a step needs about {} MiB",
         memory.available / kMiB, divide_up(working, kMiB));
  }
  const std::size_t sequences = std::max(tuning.max_seqs, kMaxChoices);
  return std::min(fit, sequences * divide_up<std::size_t>(limits.context, kBlockTokens));
}

}  // namespace

Tuning tune(const EngineOptions& options) {
  check_option("max_model_len", options.max_model_len, 1, std::numeric_limits<int>::max());
  check_option("kv_tokens", options.kv_tokens, 1, kMaxPoolTokens);
  check_option("kv_memory", options.kv_memory, 1, std::uint64_t{1} << 50);
  check_option("max_seqs", options.max_seqs, 1, 65536);
  check_option("max_batch_tokens", options.max_batch_tokens, 1, 65536);
  check_option("steps_per_schedule", options.steps_per_schedule, 1, 64);
  check_option("draft_tokens", options.draft_tokens, 0, kMaxDraftTokens);
  check_option("threads", options.threads, 1, 1024);
  if (options.kv_tokens && options.kv_memory) {
    fail(ErrorKind::invalid_argument, "kv_tokens and kv_memory both size the KV pool: give one");
  }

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

Tuning tune(const EngineOptions& options, const Checkpoint& checkpoint) {
  Tuning tuning = tune(options);
  // An 8-bit cache adds little to the error of quantised weights. But biases give keys a large
  // constant part, which would use up the range of each token's one scale.
  if (is_precise(tuning.weights) || checkpoint.config().qkv_bias)
    tuning.kv_type = options.kv_type.value_or(KvType::f16);

  if (!checkpoint.runs_as_stored()) return tuning;
  if (options.device != "cpu") {
    fail(ErrorKind::bad_model, "{} is a GGUF, which the device {} cannot run; give safetensors",
         checkpoint.name(), options.device);
  }
  tuning.weights = options.weights.value_or(WeightType::stored);
  tuning.draft_weights = WeightType::stored;
  return tuning;
}

int context_limit(const ModelConfig& config, const EngineOptions& options) {
  check_option("max_model_len, for this model,", options.max_model_len, 1, config.max_context);
  return options.max_model_len.value_or(config.max_context);
}

ModelLimits target_limits(const ModelConfig& config, const EngineOptions& options,
                          const Tuning& tuning, const PoolMemory& memory) {
  const auto affordable = static_cast<int>(tuning.logit_bytes / sizeof(float) / config.vocabulary);
  ModelLimits limits{.rows = tuning.rows,
                     .logit_rows = std::min(std::max(affordable, tuning.max_seqs), tuning.rows),
                     .context = context_limit(config, options)};
  const std::size_t blocks = options.kv_tokens || options.kv_memory
                                 ? asked_blocks(options, memory)
                                 : default_blocks(config, limits, tuning, memory);
  limits.pool_blocks = static_cast<int>(std::min(blocks, kMaxPoolBlocks));
  return limits;
}

ModelLimits draft_limits(const ModelConfig& config, std::size_t block_bytes,
                         const ModelLimits& target, std::size_t target_block_bytes) {
  const std::size_t bytes = target.pool_blocks * target_block_bytes / kDraftPoolDivisor;
  const auto blocks = std::clamp<std::size_t>(bytes / block_bytes, 1, target.pool_blocks);
  return {.pool_blocks = static_cast<int>(blocks),
          .rows = kDraftRows,
          .logit_rows = kDraftLogitRows,
          .context = std::min(config.max_context, target.context)};
}

WeightType head_weights(const Tuning& tuning) {
  return is_precise(tuning.weights) ? tuning.weights : WeightType::q4;
}

int max_cached_blocks(const EngineOptions& options, const Tuning& tuning, std::size_t block_bytes) {
  // Memory that was asked for, or is taken anyway, may as well be used.
  const bool capped = tuning.pool_is_lazy && !options.kv_tokens && !options.kv_memory;
  return static_cast<int>(capped ? kMaxCachedBytes / block_bytes : kMaxPoolBlocks);
}

}  // namespace paceline
