#pragma once

#include <filesystem>

#include "families/family.h"

namespace paceline::families {

/// Whether a folder's model gives vectors or scores, and not text.
bool is_for_pooling(const Family& family, const std::filesystem::path& folder);

/// Reads such a model: its layers by `config`, and the rest from sentence-transformers' files. As
/// there, an encoder without those files scores if it is a classifier, and otherwise takes the
/// mean.
Architecture read_for_pooling(const Family& family, const JsonFields& config,
                              const std::filesystem::path& folder);

}  // namespace paceline::families
