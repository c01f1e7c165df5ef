#pragma once

#include <utility>

#include "backend/backend.h"
#include "support/stopwatch.h"

namespace paceline::bench {

/// Passes every call on, and adds up the time of the costly ones. That is the time of their work
/// only on a back end that does it at once, as the CPU's does.
class TimedBackend final : public Backend {
 public:
  struct Times {
    double layers = 0;  ///< Their products with weights, and the norms and gates fused into those.
    double attention = 0;  ///< And recurrence.
    double head = 0;       ///< The logits, and drawing from them.
  };

  /// `head` is the matrix that makes the logits.
  TimedBackend(Backend& inner, const Matrix& head) : inner_(inner), head_(head) {}

  /// Since the last call.
  Times take_times() { return std::exchange(times_, {}); }

  void project(Pass& pass, const Projection& projection) override {
    add_time(projection.weights == &head_ ? times_.head : times_.layers,
             [&] { inner_.project(pass, projection); });
  }
  void route(Pass& pass, const Routing& routing) override {
    add_time(times_.layers, [&] { inner_.route(pass, routing); });
  }
  void mix_experts(Pass& pass, const ExpertMix& mix) override {
    add_time(times_.layers, [&] { inner_.mix_experts(pass, mix); });
  }
  void attend(Pass& pass, const Attention& attention) override {
    add_time(times_.attention, [&] { inner_.attend(pass, attention); });
  }
  void convolve(Pass& pass, const Convolution& convolution) override {
    add_time(times_.attention, [&] { inner_.convolve(pass, convolution); });
  }
  void run_delta_rule(Pass& pass, const DeltaRule& rule) override {
    add_time(times_.attention, [&] { inner_.run_delta_rule(pass, rule); });
  }
  void run_selective_scan(Pass& pass, const SelectiveScan& scan) override {
    add_time(times_.attention, [&] { inner_.run_selective_scan(pass, scan); });
  }
  void project_heads(Pass& pass, const HeadProjection& projection) override {
    add_time(times_.layers, [&] { inner_.project_heads(pass, projection); });
  }
  void draw(const Rows& logits, std::span<const Draw> draws, Picks& picks) override {
    add_time(times_.head, [&] { inner_.draw(logits, draws, picks); });
  }

  std::string description() const override { return inner_.description(); }
  bool has(Feature feature) const override { return inner_.has(feature); }
  bool draws_with_masks() const override { return inner_.draws_with_masks(); }
  std::size_t available_bytes() const override { return inner_.available_bytes(); }
  std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const override {
    return inner_.matrix_bytes(outputs, inputs, type);
  }
  std::size_t kv_bytes(const KvShape& shape) const override { return inner_.kv_bytes(shape); }
  std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> tensors, Fusion fusion,
                                      WeightType type) override {
    return inner_.load_matrix(tensors, fusion, type);
  }
  std::unique_ptr<Vector> load_vector(std::span<const float> values) override {
    return inner_.load_vector(values);
  }
  std::unique_ptr<Rows> make_rows(int capacity, int width) override {
    return inner_.make_rows(capacity, width);
  }
  std::unique_ptr<KvStore> make_kv_store(const KvShape& shape) override {
    return inner_.make_kv_store(shape);
  }
  std::unique_ptr<Picks> make_picks() override { return inner_.make_picks(); }
  std::unique_ptr<Pass> make_pass(const PassLimits& limits) override {
    return inner_.make_pass(limits);
  }
  void write_rows(Rows& rows, std::span<const float> values) override {
    inner_.write_rows(rows, values);
  }
  void read_rows(const Rows& rows, std::span<float> values) override {
    inner_.read_rows(rows, values);
  }
  void run(Pass& pass, const Batch& batch, const Picks& picks,
           FunctionRef<void()> operations) override {
    inner_.run(pass, batch, picks, operations);
  }
  void embed(Pass& pass, const Matrix& table, Rows& output) override {
    inner_.embed(pass, table, output);
  }
  void rotations(Pass& pass, const Vector& frequencies, Rows& output) override {
    inner_.rotations(pass, frequencies, output);
  }
  void gather_logit_rows(Pass& pass, const Rows& input, Rows& output) override {
    inner_.gather_logit_rows(pass, input, output);
  }
  void scale(Pass& pass, const Scaling& scaling) override { inner_.scale(pass, scaling); }
  void gate(Pass& pass, const Gating& gating) override { inner_.gate(pass, gating); }
  void store_kv(Pass& pass, const KvWrite& write) override { inner_.store_kv(pass, write); }
  void look_up(Pass& pass, const Lookup& lookup) override { inner_.look_up(pass, lookup); }
  void norm_heads(Pass& pass, const HeadNorm& norm) override { inner_.norm_heads(pass, norm); }
  void soft_cap(Pass& pass, Rows& rows, int count, float limit) override {
    inner_.soft_cap(pass, rows, count, limit);
  }
  void copy_columns(Pass& pass, const ColumnCopy& copy) override {
    inner_.copy_columns(pass, copy);
  }
  std::size_t state_bytes(const StateShape& shape) const override {
    return inner_.state_bytes(shape);
  }
  std::unique_ptr<StateStore> make_state_store(const StateShape& shape) override {
    return inner_.make_state_store(shape);
  }
  void edit_states(StateStore& states, const CacheEdits& edits) override {
    inner_.edit_states(states, edits);
  }
  void copy_kv(KvStore& kv, std::span<const SlotCopy> copies) override {
    inner_.copy_kv(kv, copies);
  }
  std::span<const Pick> read(Picks& picks) override { return inner_.read(picks); }

 private:
  static void add_time(double& total, FunctionRef<void()> work) {
    const Stopwatch stopwatch;
    work();
    total += stopwatch.seconds();
  }

  Backend& inner_;
  const Matrix& head_;
  Times times_;
};

}  // namespace paceline::bench
