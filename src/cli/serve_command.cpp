#include "cli/serve_command.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "server/log.h"
#include "support/error.h"

namespace paceline::cli {

int run_serve(ModelArguments model, server::ServerOptions options) {
  const char* key = std::getenv("PACELINE_API_KEY");
  if (!options.api_key && key != nullptr) options.api_key = key;
  // Most likely a variable was not set, and to serve without a key would be the wrong guess.
  if (options.api_key && options.api_key->empty()) {
    fail(ErrorKind::invalid_argument, "--api-key (or PACELINE_API_KEY) must not be empty");
  }
  options.only_this_model = !options.model.empty();
  if (!options.only_this_model) options.model = model.name;
  server::Log log(STDERR_FILENO);
  options.log = [&log](std::string_view line) { log.say(line); };
  model.options.reporter.log = options.log;
  // Whatever reads the log may go away; that is no reason to drop every client.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  server::Server server(std::move(options));
  Engine engine(model.name, model.options);
  server.run(engine);
  return kSucceeded;
}

}  // namespace paceline::cli
