#include "engine/sizing.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/numbers.h"
#include "decode/rules.h"
#include "model/decoder.h"
#include "model/pooling.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr std::size_t kMaxCachedBytes = 1024 * kMiB;
constexpr std::size_t kCachedSnapshots = 16;  ///< If they take more than that.
constexpr std::size_t kMaxPoolBlocks = kMaxPoolTokens / kBlockTokens;
constexpr int kDraftPoolDivisor = 4;
/// The rest is for threads, each of which reserves a stack and 64 MiB of heap, and for requests.
constexpr double kAddressShare = 0.5;
constexpr int kDraftRows = 512;
constexpr int kDraftLogitRows = 64;

std::size_t asked_blocks(const EngineOptions& options, const PoolMemory& memory) {
  const std::size_t blocks =
      options.kv_tokens
          ? divide_up(*options.kv_tokens, kBlockTokens)
          : divide_up(*options.kv_memory - std::min(memory.state_bytes, *options.kv_memory - 1),
                      memory.block_bytes);
  const std::size_t bytes = blocks * memory.block_bytes + memory.state_bytes;
  if (bytes > memory.available) {
    fail(ErrorKind::device, "a KV pool of {} tokens needs {} MiB, but only {} MiB are available",
         blocks * kBlockTokens, divide_up(bytes, kMiB), memory.available / kMiB);
  }
  return blocks;
}

ModelLimits step_limits(const Architecture& model, const EngineOptions& options,
                        const Tuning& tuning) {
  const auto affordable = static_cast<int>(tuning.logit_bytes / sizeof(float) / model.vocabulary);
  return {.rows = tuning.rows,
          .logit_rows = std::min(std::max(affordable, tuning.max_seqs), tuning.rows),
          .context = context_limit(model, options),
          .whole_prompts = model.pooling && model.pooling->both_ways};
}

std::size_t step_bytes(const Architecture& model, const ModelLimits& limits,
                       const PoolMemory& memory) {
  return working_bytes(model, limits) +
         divide_up(limits.logit_rows, kBlockTokens) * memory.block_bytes + memory.state_bytes;
}

/// The bytes of the target's and the drafters' pools, for each byte of the target's.
double pool_multiple(const PoolMemory& memory) {
  return 1 + static_cast<double>(memory.draft_pools) / kDraftPoolDivisor +
         static_cast<double>(memory.feature_bytes) / static_cast<double>(memory.block_bytes);
}

std::size_t most_useful_blocks(const ModelLimits& limits, const Tuning& tuning,
                               const PoolMemory& memory) {
  const std::size_t sequences = std::max(tuning.max_seqs, kMaxChoices);
  const std::size_t state_and_snapshot = divide_up(2 * memory.state_bytes, memory.block_bytes);
  return sequences * (divide_up(limits.context, kBlockTokens) + state_and_snapshot);
}

/// Equal parts of `total`, but none above its `more` while another is below.
std::vector<std::size_t> fill_evenly(std::size_t total, std::span<const MemoryNeed> needs) {
  std::vector<std::size_t> order(needs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t model) { return needs[model].more; });
  std::vector<std::size_t> parts(needs.size());
  for (std::size_t left = order.size(); const std::size_t model : order) {
    parts[model] = left == 1 ? total : std::min(needs[model].more, total / left);
    total -= parts[model];
    --left;
  }
  return parts;
}

std::size_t default_blocks(const Architecture& model, const ModelLimits& limits,
                           const Tuning& tuning, const PoolMemory& memory) {
  const std::size_t working = step_bytes(model, limits, memory);
  const auto left = static_cast<double>(memory.available - std::min(working, memory.available));
  const double pools = pool_multiple(memory);
  double bytes = left * tuning.pool_share / pools;
  if (tuning.pool_is_lazy) {
    const auto addresses =
        static_cast<double>(memory.addresses - std::min(working, memory.addresses));
    bytes = std::min(bytes, addresses * kAddressShare / (pools + memory.groups - 1));
  }
  const auto fit = static_cast<std::size_t>(bytes) / memory.block_bytes;
  if (fit == 0) {
    fail(ErrorKind::device,
         "no memory is left for the KV pool: {} MiB are available, and a step needs about {} MiB",
         std::min(memory.available, memory.addresses) / kMiB, divide_up(working, kMiB));
  }
  return std::min(fit, most_useful_blocks(limits, tuning, memory));
}

}  // namespace

ModelLimits target_limits(const Architecture& model, const EngineOptions& options,
                          const Tuning& tuning, const PoolMemory& memory) {
  ModelLimits limits = step_limits(model, options, tuning);
  const std::size_t blocks = options.kv_tokens || options.kv_memory
                                 ? asked_blocks(options, memory)
                                 : default_blocks(model, limits, tuning, memory);
  limits.pool_blocks = static_cast<int>(std::min(blocks, kMaxPoolBlocks));
  return limits;
}

MemoryNeed memory_need(const Architecture& model, const EngineOptions& options,
                       const Tuning& tuning, const PoolMemory& memory) {
  if (options.kv_tokens) {
    return {divide_up(*options.kv_tokens, kBlockTokens) * memory.block_bytes + memory.state_bytes};
  }
  const ModelLimits limits = step_limits(model, options, tuning);
  const std::size_t pool = most_useful_blocks(limits, tuning, memory) * memory.block_bytes;
  if (options.kv_memory) return {memory.block_bytes + memory.state_bytes, pool};
  const double bytes = static_cast<double>(pool) * pool_multiple(memory) / tuning.pool_share;
  return {step_bytes(model, limits, memory), static_cast<std::size_t>(bytes) + memory.block_bytes};
}

std::vector<MemoryShare> divide_memory(const MemoryShare& whole,
                                       std::span<const MemoryNeed> needs) {
  if (needs.size() == 1) return {whole};
  std::size_t least = 0;
  for (const MemoryNeed& need : needs) least += need.least;
  const std::size_t total = whole.kv_memory.value_or(whole.available);
  if (std::max(least, total) > whole.available) {
    fail(ErrorKind::device,
         "these {} models need {} MiB beside their weights, but only {} MiB are available",
         needs.size(), divide_up(std::max(least, total), kMiB), whole.available / kMiB);
  }
  if (least > total) {
    fail(ErrorKind::invalid_argument,
         "kv_memory, for these {} models, must be at least {} bytes, but is {}", needs.size(),
         least, total);
  }
  std::vector<MemoryShare> shares;
  for (const std::size_t part : fill_evenly(total - least, needs)) {
    const std::size_t bytes = needs[shares.size()].least + part;
    // A pool of a given size is rounded up to whole blocks, which must not make it a misfit.
    shares.push_back({.available = whole.kv_memory ? whole.available : bytes,
                      .addresses = whole.addresses / needs.size(),
                      .kv_memory = whole.kv_memory ? std::optional(bytes) : std::nullopt});
  }
  return shares;
}

ModelLimits draft_limits(const Outline& model, std::size_t block_bytes, const ModelLimits& target,
                         std::size_t target_block_bytes, std::size_t state_bytes) {
  const std::size_t bytes = target.pool_blocks * target_block_bytes / kDraftPoolDivisor;
  const std::size_t most = state_bytes > 0 ? kMaxPoolBlocks / 2 : target.pool_blocks;
  const std::size_t blocks =
      std::clamp<std::size_t>(bytes / block_bytes, 1, most) + divide_up(state_bytes, block_bytes);
  return {.pool_blocks = static_cast<int>(blocks),
          .rows = kDraftRows,
          .logit_rows = kDraftLogitRows,
          .context = std::min(model.max_context, target.context)};
}

std::size_t max_cached_bytes(const EngineOptions& options, const Tuning& tuning,
                             std::size_t state_bytes) {
  // Memory that was asked for, or is taken anyway, may as well be used.
  const bool capped = tuning.pool_is_lazy && !options.kv_tokens && !options.kv_memory;
  return capped ? std::max(kMaxCachedBytes, kCachedSnapshots * state_bytes)
                : std::numeric_limits<std::size_t>::max();
}

}  // namespace paceline
