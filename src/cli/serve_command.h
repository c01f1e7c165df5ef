#pragma once

#include "cli/commands.h"
#include "server/server.h"

namespace paceline::cli {

/// Serves until it is told to stop. Returns the exit status.
int run_serve(const std::vector<std::string>& models, EngineOptions engine,
              server::ServerOptions options);

}  // namespace paceline::cli
