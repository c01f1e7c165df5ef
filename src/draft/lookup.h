#pragma once

#include <memory>

#include "draft/drafter.h"

namespace paceline {

/// Guesses that a sequence goes on as it did where its latest tokens came before: in its prompt,
/// in its own output, or in the output of its tenant's earlier requests.
std::unique_ptr<Drafter> make_lookup_drafter();

}  // namespace paceline
