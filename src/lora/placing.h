#pragma once

#include <memory>
#include <vector>

#include "lora/peft.h"
#include "model/weights.h"

namespace paceline {

/// Throws unless the back end has adapters, and every module has a matrix of its shape to go to.
void check_fit(const Backend& backend, const Architecture& architecture,
               const PeftAdapter& adapter);

/// For Adapter::low_ranks, from an adapter that fits. Any thread may call it.
std::vector<std::unique_ptr<LowRank>> load_low_ranks(Backend& backend, const Weights& weights,
                                                     const PeftAdapter& adapter);

}  // namespace paceline
