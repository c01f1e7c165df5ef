#pragma once

#include <memory>
#include <vector>

#include "draft/drafter.h"
#include "draft/network.h"

namespace paceline {

using Drafters = std::vector<std::unique_ptr<Drafter>>;

struct DrafterSet {
  bool lookup = false;
  std::vector<std::unique_ptr<Network>> networks;  ///< The cheapest first.
  std::unique_ptr<Drafter> recorder;               ///< Or none.
};

/// Their guesses are below `vocabulary`.
Drafters make_drafters(DrafterSet set, int vocabulary, const Clock& clock,
                       const DraftLog& log = {});

}  // namespace paceline
