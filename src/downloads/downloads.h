#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <vector>

#include "paceline/engine.h"

// The models in Hugging Face's cache, as a person manages them.

namespace paceline::downloads {

/// One GGUF of a repository, or all its other files; of every revision.
struct Download {
  std::string name;  ///< As a command takes it: "owner/name" or "owner/name:QUANT".
  std::uint64_t bytes = 0;
  std::time_t fetched = 0;  ///< When its newest file was.
  bool is_unfinished = false;
};

/// Fetches what a model, a drafter or an adapter needs to run. Returns where that is.
std::string pull(const std::string& model, const Reporter& reporter);

/// In the order of their names.
std::vector<Download> list();

/// Throws Error, and deletes nothing, unless each is a name from `list` that nobody is fetching.
std::vector<Download> remove(const std::vector<std::string>& names);

}  // namespace paceline::downloads
