#include "draft/drafters.h"

#include <utility>

#include "draft/forced.h"
#include "draft/lookup.h"
#include "draft/neural.h"

namespace paceline {

Drafters make_drafters(DrafterSet set, int vocabulary, const Clock& clock, const DraftLog& log) {
  // The cheapest comes first, so that the others run only where they would add to it.
  Drafters drafters;
  drafters.push_back(make_forced_drafter());
  Drafter* const lookup = set.lookup ? drafters.emplace_back(make_lookup_drafter()).get() : nullptr;
  for (auto& network : set.networks)
    drafters.push_back(make_neural_drafter(std::move(network), {vocabulary, clock, lookup, log}));
  if (set.recorder) drafters.push_back(std::move(set.recorder));
  return drafters;
}

}  // namespace paceline
