#pragma once

#include <set>
#include <string>
#include <vector>

#include "hub/snapshot.h"

namespace paceline {

/// Each model's first part. A projector for images is no model.
std::set<std::string> gguf_models(const std::vector<std::string>& files);

/// "Q4_K_M" for "big/Model-8B.Q4_K_M-00001-of-00002.gguf".
std::string quant_of(const std::string& file);

/// The GGUF file, or the first part of it, that `model.quant` names: as the end of its name
/// ("Q4_K_M"), in either case, or as the whole of it. The hub is asked unless the cache has just
/// one.
std::string choose_gguf(Snapshot& snapshot, const ModelName& model);

}  // namespace paceline
