#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "decode/rules.h"
#include "engine/parts.h"
#include "engine/pooling_orders.h"
#include "engine/predictions.h"
#include "grammar/compiler.h"
#include "paceline/engine.h"

namespace paceline {

class KvCache;
class Stepper;

/// An engine without its files: the door between the callers' threads and the one that steps. Its
/// methods are Engine's. Tests and benchmarks build one around any Model:
///
///     CostModel costs;
///     EngineCore engine({.model = *model, .codec = TextCodec::of_bytes(), .costs = costs});
///     RequestHandle handle = engine.submit(request);
///     while (engine.step()) {}
class EngineCore {
 public:
  explicit EngineCore(EngineParts parts, CoreOptions options = {});
  EngineCore(const EngineCore&) = delete;
  EngineCore& operator=(const EngineCore&) = delete;
  ~EngineCore();

  RequestHandle submit(const Request& request);
  bool step();
  EngineStats stats() const;
  bool supports(Task task) const { return poolings_.supports(task); }

  /// Only for the thread that steps.
  const KvCache& cache() const;

 private:
  struct Inbox;

  void read_for_generating(const Request& request, Order& order);
  std::vector<TokenId> tokenize(const Prompt& prompt) const;
  void index_for_drafters(const Request& request, Order& order);
  void serve();
  bool turn();
  void take_mail();
  bool report();

  const EngineParts parts_;
  const CoreOptions options_;
  const DecodeSetting setting_;
  grammar::Compiler grammars_;
  Predictions predictions_;
  PoolingOrders poolings_;
  std::atomic<std::uint64_t> next_id_ = 0;
  std::shared_ptr<Inbox> inbox_;  ///< Handles may outlive the engine, and still cancel.
  std::unique_ptr<Stepper> stepper_;
  std::thread thread_;
};

}  // namespace paceline
