#pragma once

#include <string>

namespace paceline::cuda {

struct Card {
  std::string name;
  int major = 0;  ///< Of the compute capability.
  int minor = 0;
  int multiprocessors = 0;
};

/// The first visible card. Throws if there is no driver or no card.
Card find_card();

/// Throws unless the kernels run on `card`.
void require_supported(const Card& card);

}  // namespace paceline::cuda
