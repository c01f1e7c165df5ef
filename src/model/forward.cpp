#include "model/forward.h"

#include <algorithm>

#include "model/rope.h"

namespace paceline {
namespace {

int capacity_of(const RowsSpec& spec, const ModelLimits& limits) {
  return spec.only_logit_rows ? limits.logit_rows
                              : std::max(limits.rows, limits.logit_rows) * spec.per_row;
}

}  // namespace

Forward::Forward(Backend& backend, Pass& pass, const Weights& weights, const CacheStores& caches,
                 const ModelLimits& limits)
    : backend_(backend), pass_(pass), weights_(weights), caches_(caches) {
  const Architecture& architecture = weights.architecture;
  const auto make = [&](const RowsSpec& spec) {
    return backend.make_rows(capacity_of(spec, limits), spec.width);
  };
  residual_ = make({.width = architecture.hidden_size});
  logit_residual_ = make({.width = architecture.hidden_size, .only_logit_rows = true});
  branch_ = make({.width = architecture.hidden_size});
  for (const RowsSpec& spec : architecture.rows) rows_.push_back(make(spec));
  if (architecture.log_width > 0)
    log_ = make({.width = architecture.log_width, .only_logit_rows = true});
  for (const RopeConfig& rope : architecture.ropes) {
    ropes_.push_back({backend.load_vector(rope_frequencies(rope, limits.context)),
                      static_cast<float>(rope.magnitude), make({.width = rope.size})});
  }
}

std::size_t Forward::bytes(const Architecture& architecture, const ModelLimits& limits) {
  std::size_t floats = std::size_t{2} * limits.rows * architecture.hidden_size +
                       std::size_t{1} * limits.logit_rows * architecture.log_width;
  std::size_t largest = 0;
  for (const RowsSpec& spec : architecture.rows) {
    const std::size_t own = std::size_t{1} * capacity_of(spec, limits) * spec.width;
    floats += own;
    largest = std::max(largest, own);
  }
  // A back end also keeps the inputs of one product, rounded to the weights' precision.
  return (floats + largest) * sizeof(float);
}

Rows* Forward::run_layers(const Batch& batch, FunctionRef<void(int layer)> before_layer) {
  const int rows = batch.row_count();
  stream_ = residual_.get();
  row_count_ = batch_rows_ = rows;
  logit_rows_ = batch.logit_count();
  adapters_.assign(batch);
  guesses_.clear();
  for (int row = 0; log_ && row < rows; ++row) {
    if (batch.guess(row) >= 0) guesses_.push_back(row);
  }
  for (const auto& [frequencies, magnitude, angles] : ropes_) {
    backend_.rotations(pass_, *frequencies, *angles);
    if (magnitude == 1) continue;
    backend_.scale(
        pass_, {.input = angles.get(), .factor = magnitude, .output = angles.get(), .rows = rows});
  }
  const Architecture& architecture = weights_.architecture;
  if (architecture.embedded)
    backend_.scale(pass_,
                   {.input = stream_, .output = (*this)[architecture.embedded], .rows = rows});
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    before_layer(layer);
    if (architecture.layers[layer].mixer.block) run(architecture.layers[layer].mixer);
    if (row_count_ == 0) return nullptr;
    for (const Sublayer& sublayer : architecture.layers[layer].rest) run(sublayer);
  }
  if (keeps_every_row_) {
    before_layer(architecture.layer_count());
    keep_logit_rows();
  }
  return row_count_ > 0 ? stream_ : nullptr;
}

void Forward::replay(std::span<const int> guesses) {
  guesses_.assign(guesses.begin(), guesses.end());
  for (const Layer& layer : weights_.architecture.layers) {
    if (layer.mixer.block) layer.mixer.block->replay(*this);
  }
}

void Forward::keep_logit_rows() {
  row_count_ = logit_rows_;
  stream_ = logit_residual_.get();
  if (row_count_ > 0) backend_.gather_logit_rows(pass_, *residual_, *stream_);
}

void Forward::log_guesses(const GuessLog& log) {
  if (guesses_.empty()) return;
  backend_.copy_columns(pass_, {(*this)[log.rows], guesses_, 0, log_.get(), log.column, log.width});
}

void Forward::recall_guesses(const GuessLog& log) {
  backend_.copy_columns(pass_, {log_.get(), guesses_, log.column, (*this)[log.rows], 0, log.width});
}

RowsId Forward::follow(RowsId all, RowsId logit_rows) {
  if (stream_ == residual_.get()) return all;
  backend_.gather_logit_rows(pass_, *(*this)[all], *(*this)[logit_rows]);
  return logit_rows;
}

void Forward::run_within(const Sublayer& sublayer, RowsId sum, bool accumulate) {
  const Sublayer* const outer = sublayer_;
  run(sublayer, (*this)[sum], accumulate);
  sublayer_ = outer;
}

void Forward::run(const Sublayer& sublayer, Rows* sum, bool accumulate) {
  sublayer_ = &sublayer;
  sublayer.block->run(*this);
  if (sublayer.adds_directly() || row_count_ == 0) return;
  backend_.scale(pass_, {.input = branch_.get(),
                         .norm = (*this)[sublayer.output_norm],
                         .norm_epsilon = norm_epsilon(),
                         .factor = sublayer.scale,
                         .output = sum != nullptr ? sum : stream_,
                         .accumulate = accumulate,
                         .rows = row_count_});
}

void Forward::project_input(const Linear& linear, RowsId output, Gate gate) {
  backend_.project(pass_, {.input = input(),
                           .norm = input_norm(),
                           .norm_epsilon = norm_epsilon(),
                           .weights = (*this)[linear.weights].front().get(),
                           .output = (*this)[output],
                           .rows = row_count_,
                           .bias = (*this)[linear.bias],
                           .gate = gate,
                           .low_ranks = low_ranks(linear.weights)});
}

void Forward::project_output(const OutputLinear& output) {
  RowsId input = output.input;
  if (output.linear.weights.index == weights_.architecture.last_mixed.index && !keeps_every_row_) {
    keep_logit_rows();
    if (row_count_ == 0) return;
    input = follow(output.input, output.logit_rows_of_input);
  }
  backend_.project(pass_, {.input = (*this)[input],
                           .weights = (*this)[output.linear.weights].front().get(),
                           .output = this->output(),
                           .accumulate = adds_to_output(),
                           .rows = row_count_,
                           .bias = (*this)[output.linear.bias],
                           .low_ranks = low_ranks(output.linear.weights)});
}

}  // namespace paceline
