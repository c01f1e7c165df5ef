#pragma once

#include "cli/commands.h"
#include "server/server.h"

namespace paceline::cli {

struct ServeArguments {
  std::vector<std::string> more_models;  ///< After the first.
  server::ServerOptions server;
};

/// Serves until it is told to stop. Returns the exit status.
int run_serve(ModelArguments model, ServeArguments arguments);

}  // namespace paceline::cli
