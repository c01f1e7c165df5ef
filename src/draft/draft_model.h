#pragma once

#include <memory>

#include "draft/speculator.h"

namespace paceline {

/// Guesses with a smaller model that has the same token ids. It runs one pass for each depth, over
/// all sequences at once, for as long as another pass is expected to pay. Guesses are below
/// `vocabulary`.
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Model> model, int vocabulary,
                                            Clock clock);

}  // namespace paceline
