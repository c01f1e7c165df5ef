#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/architecture.h"

namespace paceline {

/// Small changes to some of a model's matrices, packed inside its back end.
struct Adapter {
  std::string name;
  std::string fingerprint;                          ///< Of its files.
  std::vector<std::unique_ptr<LowRank>> low_ranks;  ///< By MatrixId. Null where it changes nothing.
};

/// Which adapter each row of a pass has.
class RowAdapters {
 public:
  void assign(const Batch& batch);
  /// For Projection::low_ranks, of all the rows or only the logit rows. Valid until the next call.
  std::span<const LowRank* const> low_ranks(MatrixId matrix, bool only_logit_rows);

 private:
  // Both are empty if no row has one.
  std::vector<const Adapter*> of_rows_;
  std::vector<const Adapter*> of_logit_rows_;
  std::vector<const LowRank*> low_ranks_;
};

}  // namespace paceline
