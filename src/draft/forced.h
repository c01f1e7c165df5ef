#pragma once

#include <memory>

#include "draft/drafter.h"

namespace paceline {

/// Guesses the tokens that a sequence's grammar forces.
std::unique_ptr<Drafter> make_forced_drafter();

}  // namespace paceline
