#pragma once

namespace paceline::cli {

/// Runs the `paceline` command, and returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace paceline::cli
