#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "bench/timed_backend.h"
#include "model/model.h"
#include "model/weights.h"
#include "paceline/engine.h"

namespace paceline::bench {

/// One pass of the model: `sequences` that each have `context` tokens and add `rows`.
struct Work {
  int sequences;
  int context;
  int rows;
  int guesses = 0;  ///< On the first sequence alone.

  int blocks_each() const { return divide_up(context + rows, kBlockTokens); }
  int tokens() const { return sequences * rows + guesses; }
};

struct Timing {
  double seconds;
  TimedBackend::Times parts;
};

/// A model with a cache that is already full, so that a pass at any context can be timed at once.
class Rig {
 public:
  /// The cache holds `tokens`, if memory allows.
  Rig(const std::string& name, const EngineOptions& options, int tokens);

  /// Its weights and its back end.
  std::string description() const;
  bool fits(const Work& work) const;
  Timing time(const Work& work);

  /// Multiplications and additions with weights.
  double operations(const Work& work) const;
  /// Of the weights that a pass reads. Rows are taken to choose experts evenly and independently.
  double weight_bytes(const Work& work) const;
  double cache_bytes(const Work& work) const;

 private:
  void fill_cache();

  std::unique_ptr<Backend> backend_;
  std::shared_ptr<Weights> weights_;
  std::unique_ptr<TimedBackend> timed_;
  std::unique_ptr<Model> model_;
  int context_;
  int blocks_;
  int states_;
};

double median(std::vector<double> values);

}  // namespace paceline::bench
