#pragma once

#include <memory>

#include "draft/network.h"

namespace paceline {

/// Guesses with a draft model or a head. It runs one pass for each depth, over all sequences at
/// once, for as long as another pass is expected to pay. Guesses are below `vocabulary`.
std::unique_ptr<Drafter> make_neural_drafter(std::unique_ptr<Network> network, int vocabulary,
                                             Clock clock);

}  // namespace paceline
