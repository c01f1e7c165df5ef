#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <set>
#include <string>

#include "chat/dialect.h"
#include "server/metrics.h"
#include "server/server.h"

namespace paceline::server {

/// The bounded queue: a place for each request that is being read, waiting or running.
class Places {
 public:
  explicit Places(std::int64_t total) : total_(total) {}

  /// Places that are held until it is destroyed. Claims may be made from any thread.
  class Claim {
   public:
    explicit Claim(Places& places) : places_(places) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { release(); }

    /// Throws a Refusal if there are not that many.
    void grow_to(std::int64_t count);
    void release();

   private:
    Places& places_;
    std::int64_t held_ = 0;
  };

 private:
  const std::int64_t total_;
  std::atomic<std::int64_t> taken_ = 0;
};

/// What all requests share.
struct Service {
  const ServerOptions& options;
  Engine& engine;
  HttpServer& http;
  Places places;
  const chat::Dialect dialect{engine.tokenizer()};
  const std::time_t started = std::time(nullptr);
  // Only for the loop's thread.
  Metrics metrics;
  std::set<std::string> unknown_fields;

  /// Throws a Refusal if a request may not ask for this model.
  void check_model(const std::string& name) const;
  /// Logs, once for each of the first few names, that a field was ignored.
  void warn_of_unknown_field(const std::string& name);
};

}  // namespace paceline::server
