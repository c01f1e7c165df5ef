#include "backend/cpu/low_rank.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/projection.h"
#include "base/half.h"

namespace paceline::cpu {
namespace {

constexpr std::size_t kLineBytes = 64;

/// Adding -0 changes no float, so a row without an adapter keeps its bits.
constexpr auto kNoBiases = [] {
  std::array<float, kLanes> zeros{};
  zeros.fill(-0.0F);
  return zeros;
}();

/// GGUF's Q8_0, whose inputs are those of all its other formats.
std::vector<std::byte> as_q8_0(std::span<const float> values) {
  struct Block {
    std::uint16_t scale;
    std::int8_t codes[kInputBlock];
  };
  std::vector<std::byte> bytes(stored_bytes(ElementType::q8_0, values.size()));
  for (std::size_t index = 0; index * kInputBlock < values.size(); ++index) {
    const std::span<const float> own = values.subspan(index * kInputBlock, kInputBlock);
    float greatest = 0;
    for (const float value : own) greatest = std::max(greatest, std::abs(value));
    Block block{float_to_f16(greatest / 127), {}};
    const float scale = f16_to_float(block.scale);
    for (int i = 0; scale > 0 && i < kInputBlock; ++i) {
      block.codes[i] =
          static_cast<std::int8_t>(std::clamp(std::round(own[i] / scale), -127.0F, 127.0F));
    }
    std::memcpy(&bytes[index * sizeof block], &block, sizeof block);
  }
  return bytes;
}

/// As fine as the base, but never below 8 bits.
WeightType down_type(const CpuMatrix& base, const Kernels& kernels) {
  const auto takes_inputs_of = [&](ElementType type) {
    return base.kernels().few_rows.prepare == kernels.of(type).few_rows.prepare;
  };
  if (takes_inputs_of(ElementType::f32) || takes_inputs_of(ElementType::f16))
    return WeightType::f32;
  if (takes_inputs_of(ElementType::bf16)) return WeightType::bf16;
  return takes_inputs_of(ElementType::q8_0) ? WeightType::stored : WeightType::q8;
}

}  // namespace

CpuLowRank::CpuLowRank(const CpuMatrix& base, const LowRankFactors& factors, const Kernels& kernels,
                       WeightArena& arena) {
  const WeightType type = down_type(base, kernels);
  TensorView down{
      ElementType::f32, {factors.rank, base.inputs()}, as_bytes(std::span(factors.down)).data()};
  std::vector<std::byte> coded;
  if (type == WeightType::stored) {
    coded = as_q8_0(factors.down);
    down = {ElementType::q8_0, down.shape, coded.data()};
  }
  ThreadPool this_thread(1);  // The back end's workers may be in the middle of a pass.
  down_ = std::make_unique<CpuMatrix>(std::span(&down, 1), Fusion::stacked, type, kernels,
                                      this_thread, arena);
  // q4 and q8 round inputs alike. Some instruction sets add to a tile for one, which then is
  // larger.
  const bool q4_has_q8_tiles =
      &base.kernels() == &kernels.q4 &&
      kernels.q4.few_rows.tile_bytes(1) == kernels.q8.few_rows.tile_bytes(1);
  shares_tiles_ =
      q4_has_q8_tiles || base.kernels().few_rows.prepare == down_->kernels().few_rows.prepare;
  add_terms_ = type == WeightType::f32 ? kernels.add_f32_terms : kernels.add_bf16_terms;
  pack_up(base, factors, type == WeightType::f32, arena);
}

void CpuLowRank::pack_up(const CpuMatrix& base, const LowRankFactors& factors, bool as_f32,
                         WeightArena& arena) {
  const std::size_t rank = factors.rank;
  const std::size_t outputs = factors.up.size() / rank / (base.gated() ? 2 : 1);
  const auto weight = [&](std::size_t strip, int column, int term) {
    // Gate and up take turns, by strips or by whole panels.
    const std::size_t turn = base.is_paired() ? kPanelVectors : 1;
    const std::size_t tensor = base.gated() ? strip / turn % 2 : 0;
    const std::size_t own = base.gated() ? strip / (2 * turn) * turn + strip % turn : strip;
    const std::size_t output = own * kLanes + column;
    return output < outputs ? factors.up[(tensor * outputs + output) * rank + term] : 0.0F;
  };
  const auto is_unused = [&](std::size_t strip, int term) {
    for (int column = 0; column < kLanes; ++column) {
      if (weight(strip, column, term) != 0) return false;
    }
    return true;
  };

  const std::size_t size = as_f32 ? sizeof(float) : sizeof(std::uint16_t);
  std::size_t bytes = 0;
  const int panels = base.panels() * (base.is_paired() ? 2 : 1);
  for (int strip = 0; strip < kPanelVectors * panels; ++strip) {
    int first = 0;
    int end = factors.rank;
    while (first < end && is_unused(strip, first)) ++first;
    while (first < end && is_unused(strip, end - 1)) --end;
    strips_.push_back({first, end - first, bytes});
    bytes += size * kLanes * (end - first);
  }
  up_ = arena.take(round_up(bytes + 1, kLineBytes));
  for (std::size_t strip = 0; strip < strips_.size(); ++strip) {
    const auto [first, terms, offset] = strips_[strip];
    for (int i = 0; i < terms * kLanes; ++i) {
      const float value = weight(strip, i % kLanes, first + i / kLanes);
      const std::uint16_t half = float_to_bf16(value);
      std::memcpy(up_.get() + offset + i * size, as_f32 ? static_cast<const void*>(&value) : &half,
                  size);
    }
  }
  strips_.resize(strips_.size() + kPanelVectors + 1, {.offset = bytes});
}

void CpuLowRank::widen(int panel, LowRankJob job) const {
  const Strip* const strip = &strips_[panel * kPanelVectors + job.column / kLanes];
  // A thread's next task is most often the next panel, whose weights would come from memory.
  const Strip* const next = strip + kPanelVectors;
  for (std::size_t at = next[0].offset; at < next[1].offset; at += kLineBytes) {
    __builtin_prefetch(up_.get() + at, 0, 2);
  }
  job.inputs += strip->first;
  job.terms = strip->terms;
  job.weights = up_.get() + strip->offset;
  add_terms_(job);
}

void LowRankRows::narrow(const Projection& projection, const std::byte* tiles,
                         ThreadPool& threads) {
  adapters_ = projection.low_ranks;
  list_tasks();
  narrowed_ = memory_.reserve<float>(adapters_.size() * stride_);
  // All the adapters of one matrix have the same precision.
  if (!tasks_.empty() && !tasks_.front().adapter->shares_tiles()) {
    Projection own = projection;
    own.weights = &tasks_.front().adapter->down();
    auto* const memory =
        own_tiles_.reserve<std::byte>(ProjectionTasks::tiles_bytes(*own.weights, own.rows));
    const ProjectionTasks rounding(own, 0, memory);
    threads.run(rounding.tiles(), [&](int tile, int /*thread*/) { rounding.prepare(tile); });
    tiles = memory;
  }
  threads.run(static_cast<int>(tasks_.size()),
              [&](int task, int /*thread*/) { run(tasks_[task], tiles); });
}

void LowRankRows::list_tasks() {
  tasks_.clear();
  int most_panels = 0;
  for (auto row = adapters_.begin(); row != adapters_.end(); ++row) {
    if (*row == nullptr) continue;
    const auto* const adapter = static_cast<const CpuLowRank*>(*row);
    const int tile_rows = kernels_of(*adapter).tile_rows;
    const int tile = static_cast<int>(row - adapters_.begin()) / tile_rows;
    if (std::find(adapters_.begin() + tile * tile_rows, row, *row) != row) continue;
    most_panels = std::max(most_panels, adapter->down().panels());
    for (int panel = 0; panel < adapter->down().panels(); ++panel) {
      tasks_.push_back({adapter, tile, panel});
    }
  }
  // The extra line keeps the rows of a tile out of each other's cache sets.
  stride_ = most_panels * kPanelWidth + kLanes;
}

void LowRankRows::run(const Task& task, const std::byte* tiles) const {
  const CpuMatrix& down = task.adapter->down();
  const ProductKernels& kernels = kernels_of(*task.adapter);
  const int first = task.tile * kernels.tile_rows;
  int rows = std::min(kernels.tile_rows, static_cast<int>(adapters_.size()) - first);
  while (adapters_[first + rows - 1] != task.adapter) --rows;
  alignas(kLineBytes) float sums[kProductRows][kPanelWidth];
  kernels.multiply({.tiles = tiles + task.tile * kernels.tile_bytes(down.blocks()),
                    .rows = rows,
                    .blocks = down.blocks(),
                    .panel = down.panel(task.panel).weights,
                    .epilogue = Epilogue::store,
                    .output = sums[0],
                    .output_stride = kPanelWidth});
  for (int row = 0; row < rows; ++row) {
    if (adapters_[first + row] != task.adapter) continue;
    std::ranges::copy(sums[row], narrowed_ + (first + row) * stride_ + task.panel * kPanelWidth);
  }
}

void LowRankRows::widen(int panel, int first_row, ProductJob& job,
                        float (*sums)[kPanelWidth]) const {
  const auto adapters = adapters_.subspan(first_row, job.rows);
  for (int row = 0, end = 0; row < job.rows; row = end) {
    while (end < job.rows && adapters[end] == adapters[row]) ++end;
    for (int half = 0; half < kPanelVectors; ++half) {
      const float* const start =
          job.bias == nullptr ? kNoBiases.data() : job.bias + half * job.bias_step;
      if (const auto* const adapter = static_cast<const CpuLowRank*>(adapters[row])) {
        adapter->widen(panel, {.inputs = narrowed_ + (first_row + row) * stride_,
                               .input_stride = stride_,
                               .rows = end - row,
                               .start = start,
                               .sums = sums + row,
                               .column = half * kLanes});
        continue;
      }
      for (int plain = row; plain < end; ++plain) {
        std::memcpy(sums[plain] + half * kLanes, start, kLanes * sizeof(float));
      }
    }
  }
  job.bias = sums[0];
  job.bias_step = kLanes;
  job.bias_stride = kPanelWidth;
}

}  // namespace paceline::cpu
