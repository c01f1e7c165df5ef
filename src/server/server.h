#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "paceline/engine.h"
#include "server/http.h"

namespace paceline::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  std::string model;  ///< The name that answers report.
  bool only_this_model = false;
  std::optional<std::string> api_key;  ///< Not empty.
  int max_queue = 1024;  ///< Requests that may wait, beyond those that the engine may run.
  std::function<void(std::string_view line)> log;
};

/// Serves OpenAI's APIs and Anthropic's.
class Server {
 public:
  /// Takes the address at once, so that a wrong one is known before the wait for a model.
  explicit Server(ServerOptions options);

  /// Serves until SIGTERM or SIGINT, and then until the requests that it has taken are answered.
  void run(Engine& engine);

 private:
  ServerOptions options_;
  HttpServer http_;
};

}  // namespace paceline::server
