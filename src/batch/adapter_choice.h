#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batch/job_options.h"

namespace paceline::batch {

/// Which adapter each request of a job gets: the one that its `model` names, or in a table the
/// only.
class AdapterChoice {
 public:
  /// Throws if the job's requests could not tell its adapters apart.
  explicit AdapterChoice(const JobOptions& options);

  /// Empty for none. Beside adapters, an unknown name is more likely a slip than another server's
  /// model, so it throws.
  std::string pick(const std::optional<std::string>& model) const;

 private:
  std::string base_;
  std::vector<std::string> names_;
  std::string for_every_row_;
};

}  // namespace paceline::batch
