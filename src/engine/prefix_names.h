#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "disk/digest.h"
#include "engine/tuning.h"
#include "model/adapter.h"
#include "model/model.h"

// A block's name on disk is a digest of all that its bytes depend on.

namespace paceline {

/// Of the config and every byte of the weights, in a folder or a GGUF that can be opened.
disk::Digest digest_of_files(const std::filesystem::path& model);

/// Of those files, the release, the precisions, the context limit and the instruction set. It runs
/// the model, which must be unused.
disk::Digest digest_of_engine(const disk::Digest& files, const Tuning& tuning,
                              const Backend& backend, Model& model);

/// One for each whole block of the prompt, which covers all those before it too.
std::vector<disk::Digest> name_prefixes(const disk::Digest& engine, const Adapter* adapter,
                                        const std::string& salt, std::span<const TokenId> prompt);

}  // namespace paceline
