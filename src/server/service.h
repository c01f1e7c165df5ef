#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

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

struct ServedModel {
  const std::string name;  ///< The one that answers report.
  Engine& engine;
  const chat::Dialect dialect{engine.tokenizer()};
  const std::vector<std::string> adapters = engine.loras();
  ModelMetrics metrics;  ///< Only for the loop's thread.

  bool has_adapter(const std::optional<std::string>& adapter) const {
    return std::find(adapters.begin(), adapters.end(), adapter) != adapters.end();
  }
};

/// What all requests share.
struct Service {
  const ServerOptions& options;
  HttpServer& http;
  Places places;
  std::deque<ServedModel> models;
  const std::time_t started = std::time(nullptr);
  // Only for the loop's thread.
  std::map<int, std::int64_t> responses_by_status;
  std::set<std::string> unknown_fields;

  /// The model that a request names, itself or by an adapter, or else the first that can do `task`.
  /// Throws a Refusal.
  ServedModel& pick(const std::optional<std::string>& name, Task task);
  /// Logs, once for each of the first few names, that a field was ignored.
  void warn_of_unknown_field(const std::string& name);
};

}  // namespace paceline::server
