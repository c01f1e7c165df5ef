#include "cli/serve_command.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "options/checks.h"
#include "options/lora_modules.h"
#include "server/log.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

/// Settles the name that each model is served under.
void name_models(const std::vector<std::string>& models, server::ServerOptions& options) {
  std::vector<std::string>& names = options.names;
  options.serves_any_name = names.empty() && models.size() == 1;
  if (names.empty()) names = models;
  // As with any other option that has one value, the last counts.
  if (models.size() == 1) names = {names.back()};
  if (names.size() != models.size()) {
    fail(ErrorKind::invalid_argument,
         "--served-model-name must be given once for each of the {} models, or not at all",
         models.size());
  }
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) == 1) continue;
    fail(ErrorKind::invalid_argument,
         "two models have the name {}; give each its own with --served-model-name",
         quote_for_error(name));
  }
}

void name_adapters(const EngineOptions& engine, server::ServerOptions& options) {
  for (const NamedAdapter& adapter : read_lora_modules(engine.lora_modules)) {
    options.serves_any_name = false;  // A slip in an adapter's name must not get the plain model.
    if (std::ranges::count(options.names, adapter.name) == 0) continue;
    fail(ErrorKind::invalid_argument, "an adapter and a model both have the name {}",
         quote_for_error(adapter.name));
  }
}

}  // namespace

int run_serve(const std::vector<std::string>& models, EngineOptions engine,
              server::ServerOptions options) {
  check_sampling_params(options.defaults);
  const char* key = std::getenv("PACELINE_API_KEY");
  if (!options.api_key && key != nullptr) options.api_key = key;
  // Most likely a variable was not set, and to serve without a key would be the wrong guess.
  if (options.api_key && options.api_key->empty()) {
    fail(ErrorKind::invalid_argument, "--api-key (or PACELINE_API_KEY) must not be empty");
  }
  std::erase(options.names, "");
  name_models(models, options);
  name_adapters(engine, options);
  server::Log log(STDERR_FILENO);
  options.log = [&log](std::string_view line) { log.say(line); };
  engine.reporter.log = options.log;
  // Whatever reads the log may go away; that is no reason to drop every client.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  server::Server server(std::move(options));
  std::vector<Engine> engines = Engine::load_together(models, engine);
  server.run(engines);
  return kSucceeded;
}

}  // namespace paceline::cli
