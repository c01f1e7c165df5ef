#pragma once

#include <filesystem>

#include "hub/http.h"
#include "hub/remote.h"
#include "paceline/engine.h"

namespace paceline {

/// Fetches a file into "`destination`.incomplete", carrying on from what that holds, and gives it
/// its final name once it is whole, checked and on the disk. The caller holds the file's lock.
void download_file(HttpClient& http, const RemoteFile& remote,
                   const std::filesystem::path& destination, const Reporter& reporter);

}  // namespace paceline
