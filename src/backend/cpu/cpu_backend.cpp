#include "backend/cpu/cpu_backend.h"

#include <mutex>

#include "backend/cpu/attention.h"
#include "backend/cpu/convolution.h"
#include "backend/cpu/encoding.h"
#include "backend/cpu/experts.h"
#include "backend/cpu/float_mode.h"
#include "backend/cpu/head_steps.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/kv_store.h"
#include "backend/cpu/low_rank.h"
#include "backend/cpu/matrix.h"
#include "backend/cpu/picks.h"
#include "backend/cpu/projection.h"
#include "backend/cpu/routing.h"
#include "backend/cpu/sampler.h"
#include "backend/cpu/scan_rules.h"
#include "backend/cpu/state_store.h"
#include "backend/portable_math.h"
#include "support/error.h"

namespace paceline::cpu {
namespace {

/// Operations run at once, so a pass only has to remember what it is running.
struct CpuPass : Pass {
  const Batch* batch = nullptr;
  const CpuPicks* picks = nullptr;
};

const Batch& batch_of(Pass& pass) { return *static_cast<CpuPass&>(pass).batch; }

TokenId token_of(Pass& pass, int row) {
  const TokenId token = batch_of(pass).rows()[row].token;
  return token < 0 ? (*static_cast<CpuPass&>(pass).picks)[pick_of_token(token)].token : token;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : isa_(choose_isa(options.isa)),
        threads_(options.threads),
        attention_(isa_.kernels, threads_),
        experts_(isa_.kernels, threads_, prepared_rows_),
        head_scan_(threads_),
        encoding_(isa_.kernels, threads_),
        samplers_(threads_.size(), Sampler(isa_.kernels)) {}

  std::string description() const override {
    return fmt::format("{}, {} thread{}", isa_.name, threads_.size(),
                       threads_.size() > 1 ? "s" : "");
  }
  bool has(Feature /*feature*/) const override { return true; }
  bool draws_with_masks() const override { return true; }
  std::size_t available_bytes() const override { return available_memory(); }
  std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const override {
    return CpuMatrix::bytes(outputs, inputs, type, isa_.kernels);
  }
  std::size_t kv_bytes(const KvShape& shape) const override { return CpuKvStore::bytes(shape); }

  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> tensors, Fusion fusion,
                                      WeightType type) override {
    const DefaultFloatMode float_mode;
    const Binding binding = threads_.join();
    return std::make_unique<CpuMatrix>(tensors, fusion, type, isa_.kernels, threads_, arena_);
  }
  std::unique_ptr<LowRank> load_low_rank(const Matrix& base,
                                         const LowRankFactors& factors) override {
    const DefaultFloatMode float_mode;
    const std::lock_guard lock(adapter_mutex_);
    return std::make_unique<CpuLowRank>(on_cpu(base), factors, isa_.kernels, adapter_arena_);
  }
  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    return std::make_unique<CpuVector>(values);
  }
  std::unique_ptr<Rows> make_rows(int capacity, int width) override {
    return std::make_unique<CpuRows>(capacity, width);
  }
  std::unique_ptr<KvStore> make_kv_store(const KvShape& shape) override {
    return std::make_unique<CpuKvStore>(shape);
  }
  std::unique_ptr<Picks> make_picks() override { return std::make_unique<CpuPicks>(); }
  std::unique_ptr<Pass> make_pass(const PassLimits& /*limits*/) override {
    return std::make_unique<CpuPass>();
  }

  void write_rows(Rows& rows, std::span<const float> values) override {
    const CpuRows& target = on_cpu(rows);
    for (std::size_t row = 0; row * target.width() < values.size(); ++row) {
      std::fill_n(target.row(row), target.stride(), 0.0F);
      std::copy_n(&values[row * target.width()], target.width(), target.row(row));
    }
  }

  void read_rows(const Rows& rows, std::span<float> values) override {
    const CpuRows& source = on_cpu(rows);
    for (std::size_t row = 0; row * source.width() < values.size(); ++row) {
      std::copy_n(source.row(row), source.width(), &values[row * source.width()]);
    }
  }

  void run(Pass& pass, const Batch& batch, const Picks& picks,
           FunctionRef<void()> operations) override {
    const DefaultFloatMode float_mode;
    const Binding binding = threads_.join();
    static_cast<CpuPass&>(pass).batch = &batch;
    static_cast<CpuPass&>(pass).picks = &static_cast<const CpuPicks&>(picks);
    operations();
  }

  void embed(Pass& pass, const Matrix& table, Rows& output) override {
    const CpuRows& target = on_cpu(output);
    threads_.run(batch_of(pass).row_count(), [&](int row, int /*thread*/) {
      on_cpu(table).unpack(token_of(pass, row), target.row(row));
      // Whoever had this row before may have left NaN in its padding.
      std::fill(target.row(row) + target.width(), target.row(row + 1), 0.0F);
    });
  }

  void rotations(Pass& pass, const Vector& frequencies, Rows& output) override {
    const int half = on_cpu(frequencies).size();
    threads_.run(batch_of(pass).row_count(), [&](int row, int /*thread*/) {
      const auto position = static_cast<float>(batch_of(pass).rows()[row].position);
      float* const rotation = on_cpu(output).row(row);
      for (int i = 0; i < half; ++i) {
        const auto [sine, cosine] = portable_sincos(position * on_cpu(frequencies).data()[i]);
        rotation[i] = static_cast<float>(cosine);
        rotation[half + i] = static_cast<float>(sine);
      }
    });
  }

  void project(Pass& /*pass*/, const Projection& projection) override {
    cpu::project(projection, threads_, prepared_rows_, adapted_rows_);
  }

  void store_kv(Pass& pass, const KvWrite& write) override {
    attention_.store(batch_of(pass), write);
  }

  void attend(Pass& pass, const Attention& attention) override {
    attention_.attend(batch_of(pass), attention);
  }

  void gather_logit_rows(Pass& pass, const Rows& input, Rows& output) override {
    threads_.run(batch_of(pass).logit_count(), [&](int row, int /*thread*/) {
      std::copy_n(on_cpu(input).row(batch_of(pass).logit_rows()[row]), on_cpu(input).stride(),
                  on_cpu(output).row(row));
    });
  }

  void scale(Pass& /*pass*/, const Scaling& scaling) override {
    const CpuRows& input = on_cpu(*scaling.input);
    const float* const learned = data_or_null(scaling.learned_factor);
    const float factor = learned == nullptr ? scaling.factor : scaling.factor * *learned;
    threads_.run(scaling.rows, [&](int row, int /*thread*/) {
      isa_.kernels.scale({.input = input.row(row),
                          .width = input.width(),
                          .norm = data_or_null(scaling.norm),
                          .norm_epsilon = scaling.norm_epsilon,
                          .factor = factor,
                          .accumulate = scaling.accumulate,
                          .output = on_cpu(*scaling.output).row(row)});
    });
  }

  void route(Pass& /*pass*/, const Routing& routing) override { cpu::route(routing, threads_); }
  void mix_experts(Pass& /*pass*/, const ExpertMix& mix) override { experts_.mix(mix); }

  void gate(Pass& /*pass*/, const Gating& gating) override {
    const CpuRows& values = on_cpu(*gating.values);
    threads_.run(gating.rows, [&](int row, int /*thread*/) {
      const float* const gates = on_cpu(*gating.gates).row(row) + gating.first_gate;
      if (gating.shared_by == 0)
        return isa_.kernels.gate(values.row(row), gates, values.width(), gating.activation);
      for (int run = 0; run < values.width() / gating.shared_by; ++run) {
        const auto factor = static_cast<float>(portable_sigmoid(gates[run]));
        for (float& value : std::span(values.row(row) + run * gating.shared_by, gating.shared_by))
          value *= factor;
      }
    });
  }

  void look_up(Pass& pass, const Lookup& lookup) override {
    const CpuRows& output = on_cpu(*lookup.output);
    const TensorView& table = *lookup.table;
    // Only whole units can be decoded.
    const int unit = format_of(table.type).unit_elements;
    const int skipped = lookup.first_column % unit;
    threads_.run(batch_of(pass).row_count(), [&](int row, int /*thread*/) {
      std::vector<float> units(round_up(skipped + output.width(), unit));
      const std::size_t first = token_of(pass, row) * table.shape[1] + lookup.first_column;
      read_floats(table, first - skipped, units.size(), units.data());
      std::copy_n(units.begin() + skipped, output.width(), output.row(row));
      std::fill(output.row(row) + output.width(), output.row(row + 1), 0.0F);
    });
  }

  void soft_cap(Pass& /*pass*/, Rows& rows, int count, float limit) override {
    constexpr int kPiece = 16384;
    const CpuRows& values = on_cpu(rows);
    const int pieces = divide_up(values.width(), kPiece);
    threads_.run(count * pieces, [&](int task, int /*thread*/) {
      const int first = task % pieces * kPiece;
      isa_.kernels.soft_cap(values.row(task / pieces) + first,
                            std::min(kPiece, values.width() - first), limit);
    });
  }

  void copy_columns(Pass& /*pass*/, const ColumnCopy& copy) override {
    threads_.run(static_cast<int>(copy.rows.size()), [&](int row, int /*thread*/) {
      std::copy_n(on_cpu(*copy.input).row(copy.rows[row]) + copy.input_column, copy.width,
                  on_cpu(*copy.output).row(row) + copy.output_column);
    });
  }

  void convolve(Pass& pass, const Convolution& convolution) override {
    cpu::convolve(batch_of(pass), convolution, isa_.kernels, threads_);
  }
  void run_delta_rule(Pass& pass, const DeltaRule& rule) override {
    cpu::run_delta_rule(batch_of(pass), rule, isa_.kernels, head_scan_);
  }
  void run_selective_scan(Pass& pass, const SelectiveScan& scan) override {
    cpu::run_selective_scan(batch_of(pass), scan, isa_.kernels, head_scan_);
  }

  void norm_heads(Pass& /*pass*/, const HeadNorm& norm) override {
    cpu::norm_heads(norm, isa_.kernels, threads_, prepared_rows_);
  }
  void project_heads(Pass& /*pass*/, const HeadProjection& projection) override {
    cpu::project_heads(projection, threads_, prepared_rows_);
  }

  void layer_norm(Pass& /*pass*/, const LayerNorming& norming) override {
    encoding_.layer_norm(norming);
  }
  void attend_both_ways(Pass& pass, const TwoWayAttention& attention) override {
    encoding_.attend(batch_of(pass), attention);
  }

  std::size_t state_bytes(const StateShape& shape) const override {
    return CpuStateStore::bytes(shape);
  }
  std::unique_ptr<StateStore> make_state_store(const StateShape& shape) override {
    return std::make_unique<CpuStateStore>(shape);
  }
  void edit_states(StateStore& states, const CacheEdits& edits) override {
    auto& store = static_cast<CpuStateStore&>(states);
    store.copy(edits.copies, threads_);
    for (const BlockId block : edits.discards) store.discard(block);
  }

  std::unique_ptr<Matrix> select_outputs(const Matrix& matrix, std::span<const int> runs) override {
    return std::make_unique<CpuMatrix>(on_cpu(matrix), runs);
  }

  void copy_kv(KvStore& kv, std::span<const SlotCopy> copies) override {
    on_cpu(kv).copy(copies, threads_);
  }

  std::span<std::byte> kv_memory(KvStore& kv, BlockId block) override {
    return on_cpu(kv).memory(block);
  }
  std::span<std::byte> state_memory(StateStore& states, BlockId block) override {
    return static_cast<CpuStateStore&>(states).memory(block);
  }

  void discard_kv(KvStore& kv, BlockId block) override {
    static_cast<CpuKvStore&>(kv).discard(block);
  }

  void draw(const Rows& logits, std::span<const Draw> draws, Picks& picks) override {
    const DefaultFloatMode float_mode;
    auto& answers = static_cast<CpuPicks&>(picks);
    const int first = answers.append(draws);
    threads_.run(static_cast<int>(draws.size()), [&](int index, int thread) {
      const std::span<const float> row(on_cpu(logits).row(draws[index].logit_row),
                                       on_cpu(logits).width());
      answers[first + index] =
          samplers_[thread].answer(row, draws[index], answers.list(first + index));
    });
  }

  std::span<const Pick> read(Picks& picks) override { return static_cast<CpuPicks&>(picks).read(); }

 private:
  Isa isa_;
  ThreadPool threads_;
  WeightArena arena_;
  std::mutex adapter_mutex_;
  WeightArena adapter_arena_;
  Scratch prepared_rows_;
  LowRankRows adapted_rows_;
  PagedAttention attention_;
  ExpertMixer experts_;
  HeadScan head_scan_;
  Encoding encoding_;
  std::vector<Sampler> samplers_;
};

}  // namespace
}  // namespace paceline::cpu

namespace paceline {

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(options);
}

}  // namespace paceline
