#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>

#include "measure.h"

namespace paceline::bench {
namespace {

constexpr int kRows = 4096;
constexpr int kContext = 4096;
constexpr int kBlocks = 512;
constexpr std::array<Load, 7> kLoads = {{{1, 1, 191},
                                         {16, 1, 191},
                                         {64, 1, 191},
                                         {1, 1, 4095},
                                         {1, 128, 0},
                                         {1, 512, 0},
                                         {1, kRows, 0}}};

class Profiler {
 public:
  Profiler(Backend& backend, const Weights& weights, const LlamaSizes& sizes, KvType kv_type)
      : backend_(backend),
        weights_(weights),
        config_(sizes),
        kv_(backend.make_kv_store(
            {kv_type, config_.layers, config_.kv_heads, config_.head_size, kBlocks})),
        rotations_(random_rows(config_.head_size)),
        residual_(random_rows(config_.hidden_size)),
        qkv_(random_rows((config_.query_heads + 2 * config_.kv_heads) * config_.head_size)),
        attended_(random_rows(config_.query_heads * config_.head_size)),
        gated_(random_rows(config_.mlp_size)) {}

  void print() {
    fmt::print("  {:<26}{:>9}{:>11}{:>9}{:>9}\n", "microseconds a layer", "qkv", "attention",
               "output", "mlp");
    const auto attend = [&](int layer, int) {
      const KvWrite write{{qkv_.get(), config_.query_heads, rotations_.get()}, {kv_.get(), layer}};
      backend_.attend(*pass_, {.queries = {qkv_.get(), 0, rotations_.get()},
                               .query_heads = config_.query_heads,
                               .cache = write.cache,
                               .scale = 1 / std::sqrt(static_cast<float>(config_.head_size)),
                               .output = attended_.get(),
                               .write = &write});
    };
    // A Llama layer declares four matrices: into attention, out of it, into the MLP and out of it.
    const auto project = [&](int layer, int matrix, const Rows& input, Rows& output, int rows) {
      const bool is_input = matrix % 2 == 0;
      backend_.project(
          *pass_,
          {&input, is_input ? &weights_.final_norm() : nullptr, weights_.architecture.norm_epsilon,
           weights_.matrices[4 * layer + matrix][0].get(), &output, !is_input, rows});
    };
    const auto qkv = [&](int layer, int rows) { project(layer, 0, *residual_, *qkv_, rows); };
    const auto output = [&](int layer, int rows) {
      project(layer, 1, *attended_, *residual_, rows);
    };
    const auto mlp = [&](int layer, int rows) {
      project(layer, 2, *residual_, *gated_, rows);
      project(layer, 3, *gated_, *residual_, rows);
    };
    for (int first = 0; first < kBlocks * kBlockTokens; first += kRows) fill_cache(first, attend);
    for (const Load& load : kLoads) {
      fmt::print("  {:<26}{:>9.1f}{:>11.1f}{:>9.1f}{:>9.1f}\n",
                 fmt::format("{} x {} rows after {}", load.sequences, load.rows, load.context),
                 time(load, qkv), time(load, attend), time(load, output), time(load, mlp));
    }
  }

 private:
  using Operation = FunctionRef<void(int layer, int rows)>;

  std::unique_ptr<Rows> random_rows(int width) {
    std::vector<float> values(std::size_t{kRows} * width);
    std::minstd_rand random(width);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::ranges::generate(values, [&] { return uniform(random); });
    auto rows = backend_.make_rows(kRows, width);
    backend_.write_rows(*rows, values);
    return rows;
  }

  void run(const Batch& batch, Operation operation) {
    backend_.run(*pass_, batch, *picks_, [&] {
      for (int layer = 0; layer < config_.layers; ++layer) operation(layer, batch.row_count());
    });
  }

  void fill_cache(int first, Operation attend) {
    pass_ = backend_.make_pass({kRows, kBlocks * kBlockTokens});
    run(batch_of({1, kRows, first}, kBlocks, 0), attend);
    backend_.read(*picks_);
  }

  double time(const Load& load, Operation operation) {
    const Batch batch = batch_of(load, kBlocks, 0);
    const int repeats = load.rows > 1 ? 1 : 8;
    pass_ = backend_.make_pass({kRows, kContext});
    const double seconds = median_seconds(5, [&] {
      for (int i = 0; i < repeats; ++i) run(batch, operation);
      backend_.read(*picks_);
    });
    return seconds / repeats / config_.layers * 1e6;
  }

  Backend& backend_;
  const Weights& weights_;
  LlamaSizes config_;
  std::unique_ptr<Picks> picks_ = backend_.make_picks();
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Rows> rotations_;
  std::unique_ptr<Rows> residual_;
  std::unique_ptr<Rows> qkv_;
  std::unique_ptr<Rows> attended_;
  std::unique_ptr<Rows> gated_;
};

}  // namespace

void print_profile(Backend& backend, const Weights& weights, const LlamaSizes& sizes,
                   KvType kv_type) {
  Profiler(backend, weights, sizes, kv_type).print();
}

}  // namespace paceline::bench
