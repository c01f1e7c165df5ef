#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "model/architecture.h"

namespace paceline {

/// What an architecture has declared, packed inside a back end.
struct Weights {
  Architecture architecture;
  std::shared_ptr<Matrix> embedding;
  std::shared_ptr<Matrix> head;  ///< The embedding itself, where the two are tied.
  // In the order of the architecture's lists. A lone matrix is a bank of one.
  std::vector<Bank> matrices;
  std::vector<std::unique_ptr<Vector>> vectors;
  std::vector<TensorView> tables;
  std::shared_ptr<const Checkpoint> checkpoint;  ///< Kept only for the tables.

  std::size_t bytes = 0;
  // The parts of `bytes` that a step need not read whole.
  std::size_t embedding_bytes = 0;  ///< 0 where it is the head.
  std::size_t bank_bytes = 0;
  std::vector<std::string> warnings;

  const Vector& final_norm() const { return *vectors[architecture.final_norm.index]; }
};

/// Checks that the back end can run the model, every tensor's shape, and that the whole fits the
/// back end's memory, before packing any.
Weights load_weights(Backend& backend, const Architecture& architecture,
                     const Checkpoint& checkpoint, WeightType type);

}  // namespace paceline
