#pragma once

#include <memory>
#include <vector>

#include "model/adapter.h"
#include "model/cache_stores.h"
#include "model/declarations.h"
#include "model/weights.h"

namespace paceline {

/// Runs a model's layers over the residual stream. It owns the working memory that their blocks
/// declared, and is what they see of a pass.
class Forward {
 public:
  /// All but the limits must outlive it.
  Forward(Backend& backend, Pass& pass, const Weights& weights, const CacheStores& caches,
          const ModelLimits& limits);

  /// What its rows take.
  static std::size_t bytes(const Architecture& architecture, const ModelLimits& limits);

  /// The caller fills it, and then has the layers run.
  Rows& residual() { return *residual_; }
  /// Makes every row go through every layer. Otherwise, once the last mixer has cached them, only
  /// the rows that want logits go on.
  void keep_every_row() { keeps_every_row_ = true; }
  /// Returns the residual of the logit rows, or null if there are none. `before_layer` may look at
  /// the residual on its way into each layer, and if every row is kept, also out of the last.
  Rows* run_layers(const Batch& batch, FunctionRef<void(int layer)> before_layer);
  /// Advances states by the listed guesses of the last pass, which are the rows of this one.
  void replay(std::span<const int> guesses);

  // The rest is for blocks.

  Backend& backend() const { return backend_; }
  Pass& pass() const { return pass_; }
  int row_count() const { return row_count_; }
  int batch_rows() const { return batch_rows_; }  ///< `row_count` may have shrunk from it.
  float norm_epsilon() const { return weights_.architecture.norm_epsilon; }

  // An id that is none gives null.
  const Bank& operator[](MatrixId id) const { return weights_.matrices[id.index]; }
  const Vector* operator[](VectorId id) const {
    return id ? weights_.vectors[id.index].get() : nullptr;
  }
  Rows* operator[](RowsId id) const { return rows_[id.index].get(); }
  /// Each row's rotations.
  const Rows* operator[](RopeId id) const { return id ? ropes_[id.index].angles.get() : nullptr; }
  const CachedLayer& operator[](KvId id) const { return caches_[id]; }
  const TensorView* operator[](TableId id) const { return &weights_.tables[id.index]; }
  StatePlace operator[](StateId id) const { return caches_[id]; }

  /// output = linear(norm(residual)).
  void project_input(const Linear& linear, RowsId output, Gate gate = Gate::silu);
  /// Ends a block with the product of the rows that it has filled.
  void project_output(const OutputLinear& output);

  /// From rows for the whole batch, gives those that still go through the layers.
  RowsId follow(RowsId all, RowsId logit_rows);
  /// Runs a sublayer that has an output norm on this block's input, and gives its output to `sum`.
  void run_within(const Sublayer& sublayer, RowsId sum, bool accumulate);

  /// Keeps the guesses' rows for Block::replay, which gets back those that came true.
  void log_guesses(const GuessLog& log);
  void recall_guesses(const GuessLog& log);

  // For a block that reads and writes by other means.
  const Rows* input() const { return stream_; }
  const Vector* input_norm() const { return (*this)[sublayer_->norm]; }
  Rows* output() const { return adds_to_output() ? stream_ : branch_.get(); }
  bool adds_to_output() const { return sublayer_->adds_directly(); }
  /// What adapters add to a matrix, for `row_count` rows, or else for `batch_rows`.
  std::span<const LowRank* const> low_ranks(MatrixId id, bool whole_batch = false) {
    return adapters_.low_ranks(id, !whole_batch && stream_ != residual_.get());
  }

 private:
  struct Rope {
    std::unique_ptr<Vector> frequencies;
    float magnitude;
    std::unique_ptr<Rows> angles;
  };

  /// With no `sum`, its output goes to the residual.
  void run(const Sublayer& sublayer, Rows* sum = nullptr, bool accumulate = true);
  void keep_logit_rows();

  Backend& backend_;
  Pass& pass_;
  const Weights& weights_;
  const CacheStores& caches_;
  std::unique_ptr<Rows> residual_;
  std::unique_ptr<Rows> logit_residual_;
  std::unique_ptr<Rows> branch_;  ///< What is normed or scaled before it joins the residual.
  std::vector<std::unique_ptr<Rows>> rows_;
  std::vector<Rope> ropes_;
  std::unique_ptr<Rows> log_;  ///< A row for each guess.
  bool keeps_every_row_ = false;

  // The pass at hand.
  const Sublayer* sublayer_ = nullptr;
  Rows* stream_ = nullptr;  ///< One of the two residuals.
  RowAdapters adapters_;
  int batch_rows_ = 0;
  int row_count_ = 0;
  int logit_rows_ = 0;
  std::vector<int> guesses_;  ///< Their rows in the batch; or in a replay, in the log.
};

}  // namespace paceline
