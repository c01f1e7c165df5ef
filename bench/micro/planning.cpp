// What the host pays to plan a step for 256 running requests, with 10,000 waiting behind them.

#include <benchmark/benchmark.h>

#include <chrono>
#include <deque>
#include <vector>

#include "scheduler/scheduler.h"

namespace paceline {
namespace {

constexpr int kRunning = 256;
constexpr int kWaiting = 10000;
constexpr int kSharedTokens = 600;
constexpr int kOwnTokens = 200;
constexpr StepBudget kBudget{.rows = 4096, .logit_rows = 512};

struct Client : Job {
  std::vector<TokenId> tokens;
  int length = 0;  ///< At which it ends.
};

/// A steady stream of requests behind one system prompt. Each that ends is replaced at once.
class Traffic {
 public:
  explicit Traffic(int blocks)
      : cache_(CacheLayout(blocks), blocks),
        scheduler_(cache_, kRunning),
        clients_(kRunning + kWaiting) {
    for (Client& client : clients_) submit(client);
  }

  const Plan& plan() { return scheduler_.plan(kBudget); }
  int running() const { return static_cast<int>(scheduler_.running().size()); }

  void commit(const Plan& plan) {
    for (const Chunk& chunk : plan.chunks) {
      auto& client = static_cast<Client&>(*chunk.job);
      Track& track = client.tracks.front();
      cache_.commit(track.table, track.tokens.first(chunk.end));
      if (!chunk.completes) continue;
      client.tokens.push_back(0);
      track.tokens = client.tokens;
      track.logits_from = track.known() - 1;
      if (track.known() < client.length) continue;
      scheduler_.remove(client);
      submit(client);
    }
  }

 private:
  void submit(Client& client) {
    client = {};
    client.tokens.assign(kSharedTokens, 0);
    client.tokens.resize(kSharedTokens + kOwnTokens, ++submitted_);
    client.length = kSharedTokens + kOwnTokens + 50 + submitted_ * 37 % 400;
    client.tracks.push_back(
        {.tokens = client.tokens, .logits_from = kSharedTokens + kOwnTokens - 1});
    scheduler_.add(client);
  }

  KvCache cache_;
  Scheduler scheduler_;
  std::deque<Client> clients_;
  int submitted_ = 0;
};

void plan_step(benchmark::State& state) {
  Traffic traffic(static_cast<int>(state.range(0)));
  for (int step = 0; step < 1000; ++step) traffic.commit(traffic.plan());
  double running = 0;
  double preemptions = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    const Plan& plan = traffic.plan();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(taken.count());
    running += traffic.running();
    preemptions += plan.preemptions;
    traffic.commit(plan);
  }
  state.counters["running"] = {running, benchmark::Counter::kAvgIterations};
  state.counters["preemptions"] = {preemptions, benchmark::Counter::kAvgIterations};
}

// A roomy pool, and one so tight that it preempts.
BENCHMARK(plan_step)->ArgName("blocks")->Arg(100000)->Arg(2600)->UseManualTime()->Unit(
    benchmark::kMicrosecond);

}  // namespace
}  // namespace paceline
