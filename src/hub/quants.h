#pragma once

#include <string>

#include "hub/snapshot.h"

namespace paceline {

/// The GGUF file, or the first part of it, that `model.quant` names: as the end of its name
/// ("Q4_K_M"), in either case, or as the whole of it. The hub is asked unless the cache has just
/// one.
std::string choose_gguf(Snapshot& snapshot, const ModelName& model);

}  // namespace paceline
