#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/engine.h"
#include "server/http.h"

namespace paceline::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;
  std::vector<std::string> names;      ///< One for each engine, all different.
  bool serves_any_name = true;         ///< The first model answers to names that none has.
  SamplingParams defaults;             ///< For the fields that a request leaves out.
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
  void run(std::span<Engine> engines);

 private:
  ServerOptions options_;
  HttpServer http_;
};

}  // namespace paceline::server
