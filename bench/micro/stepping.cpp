// What a whole step costs the host, around a model that computes nothing.

#include <benchmark/benchmark.h>

#include <vector>

#include "engine/core.h"

namespace paceline {
namespace {

class IdleModel final : public Model {
 public:
  int vocabulary() const override { return 256; }
  const ModelLimits& limits() const override { return limits_; }
  void forward(const Batch& /*batch*/) override {}
  const CacheLayout& cache_layout() const override { return layout_; }
  void edit_cache(int /*group*/, const CacheEdits& /*edits*/) override {}
  void draw(std::span<const Draw> draws) override { drawn_ += draws.size(); }
  std::span<const Pick> read() override {
    picks_.assign(drawn_, {.token = 'a'});
    drawn_ = 0;
    return picks_;
  }

 private:
  ModelLimits limits_{.pool_blocks = 100000, .rows = 4096, .logit_rows = 512, .context = 8192};
  CacheLayout layout_{limits_.pool_blocks};
  std::vector<Pick> picks_;
  std::size_t drawn_ = 0;
};

void decode_step(benchmark::State& state) {
  const auto streams = static_cast<int>(state.range(0));
  IdleModel model;
  CostModel costs;
  EngineCore engine({.model = model, .codec = TextCodec::of_bytes(), .costs = costs},
                    {.max_seqs = streams});
  std::vector<RequestHandle> handles;
  handles.reserve(streams);
  for (TokenId token = 0; token < streams; ++token) {
    handles.push_back(engine.submit({.prompt = std::vector(8, token)}));
  }
  for ([[maybe_unused]] const auto iteration : state) engine.step();
}

// Few enough steps that no request reaches the context limit.
BENCHMARK(decode_step)
    ->ArgName("streams")
    ->Arg(1)
    ->Arg(16)
    ->Arg(256)
    ->Iterations(2000)
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace paceline
