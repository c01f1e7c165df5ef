#pragma once

#include <filesystem>
#include <functional>

#include "hub/http.h"
#include "hub/remote.h"
#include "paceline/engine.h"

namespace paceline {

/// Looks at the start of a file while that arrives, and throws if the rest is not worth fetching.
/// Returns whether it has seen enough.
using EarlyCheck = std::function<bool(const std::filesystem::path& start)>;

/// Fetches a file into "`destination`.incomplete", carrying on from what that holds, and gives it
/// its final name once it is whole, checked and on the disk. The caller holds the file's lock.
void download_file(HttpClient& http, const RemoteFile& remote,
                   const std::filesystem::path& destination, const Reporter& reporter,
                   const EarlyCheck& check);

}  // namespace paceline
