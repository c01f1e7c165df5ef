#pragma once

#include <memory>

#include "draft/network.h"

namespace paceline {

struct NeuralSetting {
  int vocabulary = 0;  ///< Guesses are below this.
  Clock clock;
  Drafter* continuer = nullptr;  ///< A cheap drafter that goes on from the network's guesses.
  DraftLog log;
};

/// Guesses with a draft model or a head, for the sequences on which it is expected to pay, the time
/// to catch up on them included.
std::unique_ptr<Drafter> make_neural_drafter(std::unique_ptr<Network> network,
                                             NeuralSetting setting);

}  // namespace paceline
