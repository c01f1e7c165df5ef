#include "backend/cpu/low_rank.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>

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

RoundedGroup rounded(const FloatGroup& group) {
  constexpr float kLimit = RoundedTerms::kBias - 1;
  RoundedGroup result{};
  for (int column = 0; column < kLanes; ++column) {
    float greatest = 0;
    for (const auto& term : group.weights) greatest = std::max(greatest, std::abs(term[column]));
    result.scales[column] = greatest / kLimit;
    for (int term = 0; term < kLanes; ++term) {
      const float code = greatest > 0 ? group.weights[term][column] / greatest * kLimit : 0;
      result.codes[term / 4][column][term % 4] =
          static_cast<std::uint8_t>(std::lround(code) + RoundedTerms::kBias);
    }
  }
  return result;
}

/// The weights of `up` for the `strip`-th 16 columns of the base's panels.
FloatGroup group_of(const CpuMatrix& base, const LowRankFactors& factors, std::size_t strip,
                    int index) {
  const std::size_t rank = factors.rank;
  const std::size_t outputs = factors.up.size() / rank / (base.gated() ? 2 : 1);
  // Gate and up take turns, by strips or by whole panels.
  const std::size_t turn = base.is_paired() ? kPanelVectors : 1;
  const std::size_t tensor = base.gated() ? strip / turn % 2 : 0;
  const std::size_t first =
      kLanes * (base.gated() ? strip / (2 * turn) * turn + strip % turn : strip);
  FloatGroup group{};
  for (std::size_t output = first; output < std::min(first + kLanes, outputs); ++output) {
    const float* const terms = &factors.up[(tensor * outputs + output) * rank + index * kLanes];
    for (int term = 0; term < std::min(kLanes, factors.rank - index * kLanes); ++term) {
      group.weights[term][output - first] = terms[term];
    }
  }
  return group;
}

bool is_zero(const FloatGroup& group) {
  return std::ranges::all_of(
      group.weights, [](const auto& term) { return std::ranges::count(term, 0.0F) == kLanes; });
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
  const bool as_floats = type == WeightType::f32 || type == WeightType::bf16;
  up_kernels_ = as_floats ? kernels.float_groups : kernels.rounded_groups;
  pack_up(base, factors, as_floats, arena);
}

void CpuLowRank::pack_up(const CpuMatrix& base, const LowRankFactors& factors, bool as_floats,
                         WeightArena& arena) {
  const std::size_t size = as_floats ? sizeof(FloatGroup) : sizeof(RoundedGroup);
  std::size_t bytes = 0;
  const int panels = base.panels() * (base.is_paired() ? 2 : 1);
  for (int strip = 0; strip < kPanelVectors * panels; ++strip) {
    int first = 0;
    int end = divide_up(factors.rank, kLanes);
    while (first < end && is_zero(group_of(base, factors, strip, first))) ++first;
    while (first < end && is_zero(group_of(base, factors, strip, end - 1))) --end;
    strips_.push_back({first, end - first, bytes});
    bytes += size * (end - first);
  }
  up_ = arena.take(std::max(bytes, kLineBytes));
  for (std::size_t strip = 0; strip < strips_.size(); ++strip) {
    const auto [first, groups, offset] = strips_[strip];
    for (int index = 0; index < groups; ++index) {
      const FloatGroup group = group_of(base, factors, strip, first + index);
      std::byte* const place = up_.get() + offset + index * size;
      if (as_floats) {
        new (place) FloatGroup(group);
      } else {
        new (place) RoundedGroup(rounded(group));
      }
    }
  }
  strips_.resize(strips_.size() + kPanelVectors + 1, {.offset = bytes});
}

void CpuLowRank::widen(int panel, LowRankJob& job) const {
  const Strip* const strips = &strips_[panel * kPanelVectors];
  // A thread's next task is most often the next panel, whose weights would come from memory.
  const Strip* const next = strips + kPanelVectors;
  __builtin_prefetch(next + kPanelVectors + 1);
  for (std::size_t at = next->offset; at < next[kPanelVectors].offset; at += kLineBytes) {
    __builtin_prefetch(up_.get() + at, 0, 2);
  }
  for (int half = 0; half < kPanelVectors; ++half) {
    const auto [first, groups, offset] = strips[half];
    job.halves[half] = {job.halves[half].start, first, groups, up_.get() + offset};
  }
  up_kernels_.add(job);
}

void LowRankRows::narrow(const Projection& projection, const std::byte* tiles,
                         ThreadPool& threads) {
  adapters_ = projection.low_ranks;
  run_ends_.assign(adapters_.size(), projection.rows);
  for (int row = projection.rows - 2; row >= 0; --row) {
    run_ends_[row] = adapters_[row] == adapters_[row + 1] ? run_ends_[row + 1] : row + 1;
  }
  list_tasks(threads.size());
  narrowed_ = memory_.reserve<std::byte>(adapters_.size() * stride_);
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

void LowRankRows::list_tasks(int threads) {
  tasks_.clear();
  const auto rows = static_cast<int>(adapters_.size());
  int most_panels = 0;
  for (int row = 0, end = 0; row < rows; row = end) {
    end = run_ends_[row];
    const auto* const adapter = static_cast<const CpuLowRank*>(adapters_[row]);
    if (adapter == nullptr) continue;
    const int tile_rows = kernels_of(*adapter).tile_rows;
    const int first = row / tile_rows * tile_rows;
    if (std::count(&adapters_[first], &adapters_[row], adapter) > 0) {
      end = std::min(end, first + tile_rows);  // An earlier task takes the whole of this tile.
      continue;
    }
    // A long run goes in as few tasks as keep the threads busy, since each reads the panel anew.
    const int share = std::min(round_up(divide_up(rows, threads), tile_rows), kProductRows);
    end = std::min(end, first + share);
    most_panels = std::max(most_panels, adapter->down().panels());
    for (int panel = 0; panel < adapter->down().panels(); ++panel) {
      tasks_.push_back({adapter, first, std::min(round_up(end, tile_rows), rows), panel});
    }
  }
  // The extra line keeps the rows of a tile out of each other's cache sets.
  stride_ = most_panels * kPanelWidth * sizeof(float) + kLineBytes;
}

void LowRankRows::run(const Task& task, const std::byte* tiles) const {
  const CpuMatrix& down = task.adapter->down();
  const ProductKernels& kernels = kernels_of(*task.adapter);
  const int first = task.first_row;
  int rows = task.end_row - first;
  while (adapters_[first + rows - 1] != task.adapter) --rows;
  alignas(kLineBytes) float sums[kProductRows][kPanelWidth];
  kernels.multiply({.tiles = tiles + first / kernels.tile_rows * kernels.tile_bytes(down.blocks()),
                    .rows = rows,
                    .blocks = down.blocks(),
                    .panel = down.panel(task.panel).weights,
                    .epilogue = Epilogue::store,
                    .output = sums[0],
                    .output_stride = kPanelWidth});
  for (int row = 0; row < rows; ++row) {
    if (adapters_[first + row] != task.adapter) continue;
    task.adapter->up_kernels().put_inputs(sums[row], task.panel,
                                          narrowed_ + (first + row) * stride_);
  }
}

void LowRankRows::widen(int panel, int first_row, ProductJob& job,
                        float (*sums)[kPanelWidth]) const {
  const auto adapters = adapters_.subspan(first_row, job.rows);
  LowRankJob run{.input_stride = stride_};
  for (int half = 0; half < kPanelVectors; ++half) {
    run.halves[half].start =
        job.bias == nullptr ? kNoBiases.data() : job.bias + half * job.bias_step;
  }
  for (int row = 0, end = 0; row < job.rows; row = end) {
    end = std::min(run_ends_[first_row + row] - first_row, job.rows);
    if (const auto* const adapter = static_cast<const CpuLowRank*>(adapters[row])) {
      run.inputs = narrowed_ + (first_row + row) * stride_;
      run.rows = end - row;
      run.sums = sums + row;
      adapter->widen(panel, run);
      continue;
    }
    for (int i = row * kPanelVectors; i < end * kPanelVectors; ++i) {
      std::memcpy(sums[i / kPanelVectors] + i % kPanelVectors * kLanes,
                  run.halves[i % kPanelVectors].start, kLanes * sizeof(float));
    }
  }
  job.bias = sums[0];
  job.bias_step = kLanes;
  job.bias_stride = kPanelWidth;
}

}  // namespace paceline::cpu
