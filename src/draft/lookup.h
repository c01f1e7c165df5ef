#pragma once

#include <memory>

#include "draft/drafter.h"

namespace paceline {

/// Guesses that a sequence goes on as it did where its latest tokens came before: in its prompt,
/// in its prediction, in its own output, or in the output of its tenant's earlier requests. Where
/// that leaves doubt, it adds what the target has lately ranked highest after the same tokens.
std::unique_ptr<Drafter> make_lookup_drafter();

}  // namespace paceline
