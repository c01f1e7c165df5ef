#pragma once

#include <span>
#include <vector>

#include "backend/sampling.h"

namespace paceline {

/// Restates draws for a back end that knows nothing of masks: an edit bans each token left out.
class MaskEdits {
 public:
  /// Valid until the next call.
  std::span<const Draw> restate(std::span<const Draw> draws, int vocabulary);

 private:
  std::vector<Draw> draws_;
  std::vector<std::vector<LogitEdit>> edits_;
};

}  // namespace paceline
