#pragma once

#include "cli/commands.h"
#include "server/server.h"

namespace paceline::cli {

/// Serves until it is told to stop. Returns the exit status.
int run_serve(const ModelArguments& model, server::ServerOptions options, Console& console);

}  // namespace paceline::cli
