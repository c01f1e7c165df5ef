#include "bench/bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/machine_limits.h"
#include "base/numbers.h"
#include "bench/timed_backend.h"
#include "engine/sizing.h"
#include "hub/hub.h"
#include "model/decoder.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace paceline::bench {
namespace {

constexpr int kRounds = 5;

/// One pass of the model: `sequences` that each have `context` tokens and add `rows`.
struct Work {
  std::string name;
  int sequences;
  int context;
  int rows;
  int guesses = 0;  ///< On the first sequence alone.
  std::vector<double> seconds;
  std::vector<TimedBackend::Times> parts;

  int blocks_each() const { return divide_up(context + rows, kBlockTokens); }
  int tokens() const { return sequences * rows + guesses; }
};

std::vector<Work> work_that_fits(int context, int pool_blocks, int states) {
  std::vector<Work> all = {{"1 stream", 1, 48, 1},
                           {"1 stream and 7 guesses", 1, 48, 1, 7},
                           {"4 streams", 4, 48, 1},
                           {"8 streams", 8, 48, 1},
                           {"16 streams", 16, 48, 1},
                           {"23 streams", 23, 48, 1},
                           {"8 streams and 15 guesses", 8, 48, 1, 15},
                           {"32 streams", 32, 48, 1},
                           {"1 stream at 4,000 tokens", 1, 4000, 1},
                           {"prompt of 512", 1, 0, 512},
                           {"128 more after 4,000", 1, 4000, 128}};
  std::erase_if(all, [&](const Work& work) {
    return work.context + work.rows > context ||
           work.sequences * work.blocks_each() > pool_blocks || work.sequences > states;
  });
  return all;
}

/// The blocks of a sequence that no other shares. Windows are not freed here.
GroupBlocks blocks_of(const CacheLayout& layout, const Work& work, int sequence) {
  GroupBlocks blocks;
  for (int group = 0; group < layout.size(); ++group) {
    const int count = layout[group].is_state() ? 1 : work.blocks_each();
    blocks[group].resize(count);
    std::iota(blocks[group].begin(), blocks[group].end(), sequence * count);
  }
  return blocks;
}

double time_pass(Model& model, const Work& work) {
  Batch batch(model.cache_layout());
  std::vector<TokenId> tokens(work.rows);
  std::vector<Draw> draws;
  for (int sequence = 0; sequence < work.sequences; ++sequence) {
    for (int i = 0; i < work.rows; ++i) {
      tokens[i] = static_cast<TokenId>(mix_bits(sequence + i) % model.vocabulary());
    }
    int row =
        batch.add_sequence(blocks_of(model.cache_layout(), work, sequence), work.context, tokens);
    draws.push_back({.logit_row = batch.want_logits(row)});
    for (int guess = 0; sequence == 0 && guess < work.guesses; ++guess) {
      row = batch.add_draft(tokens[0], row);
      draws.push_back({.logit_row = batch.want_logits(row)});
    }
  }
  const Stopwatch stopwatch;
  model.forward(batch);
  model.draw(draws);
  model.read();
  // The worst case for a state, in which every guess has come true.
  const int last_group = model.cache_layout().size() - 1;
  if (model.cache_layout()[last_group].is_state()) {
    CacheEdits edits;
    for (int guess = 0; guess < work.guesses; ++guess) edits.replays.push_back({guess, 0});
    model.edit_cache(last_group, edits);
  }
  return stopwatch.seconds();
}

/// Blocks that were never written would all be one cached page of zeros.
void fill_pool(Model& model, int blocks, int states) {
  time_pass(model, {"", 1, 0, kBlockTokens});
  const CacheLayout& layout = model.cache_layout();
  for (int group = 0; group < layout.size(); ++group) {
    std::vector<SlotCopy> copies;
    for (int block = 1; block < (layout[group].is_state() ? states : blocks); ++block) {
      copies.push_back({0, block * kBlockTokens, kBlockTokens});
    }
    model.edit_cache(group, {copies});
  }
}

/// Multiplications and additions with weights. The last layer's second half and the head see only
/// the rows that want logits.
double operations_of(const Architecture& model, const Work& work) {
  const int logit_rows = work.sequences + work.guesses;
  double products = 1.0 * logit_rows * model.hidden_size * model.vocabulary;
  for (int index = 0; index < std::ssize(model.matrices); ++index) {
    const MatrixSpec& matrix = model.matrices[index];
    const double rows = index < model.last_mixed.index ? work.tokens() : logit_rows;
    for (const TensorSpec& tensor : matrix.layouts.front()) {
      products += rows * matrix.chosen * static_cast<double>(tensor.rows() * tensor.shape[1]);
    }
  }
  return 2 * products;
}

/// The weights, keys and values that a step reads. Of an embedding that is not also the head, it
/// reads next to nothing. Rows are taken to choose their experts evenly and independently.
double bytes_of(const Weights& weights, const CacheLayout& layout, const Work& work) {
  const std::vector<MatrixSpec>& matrices = weights.architecture.matrices;
  auto bytes = static_cast<double>(weights.bytes - weights.embedding_bytes);
  if (const MatrixSpec& experts = *std::ranges::max_element(matrices, {}, &MatrixSpec::bank);
      experts.bank > 0) {
    const double missed = 1 - static_cast<double>(experts.chosen) / experts.bank;
    bytes -= static_cast<double>(weights.bank_bytes) * std::pow(missed, work.tokens());
  }
  for (int group = 0; group < layout.size(); ++group) {
    const int window = layout[group].window > 0 ? layout[group].window : work.context;
    // A state is written as well as read.
    const double blocks =
        layout[group].is_state() ? 2 : 1.0 * std::min(window, work.context) / kBlockTokens;
    bytes += blocks * work.sequences * static_cast<double>(layout[group].block_bytes);
  }
  return bytes;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Limits {
  std::vector<double> bytes_per_second;
  std::vector<double> operations_per_second;
};

std::string speed_cells(const Work& work, double bytes, double operations, const Limits& limits) {
  const double seconds = median(work.seconds);
  const auto share = [&](double amount, const std::vector<double>& limit) {
    return limit.empty() ? "" : fmt::format("{:.0f}%", 100 * amount / seconds / median(limit));
  };
  return fmt::format("{:<26}{:>9.2f}{:>10.1f}{:>8.1f}{:>5}{:>9.0f}{:>5}", work.name, seconds * 1e3,
                     work.tokens() / seconds, bytes / seconds / 1e9,
                     share(bytes, limits.bytes_per_second), operations / seconds / 1e9,
                     share(operations, limits.operations_per_second));
}

std::string part_cells(const Work& work) {
  std::string cells;
  using Times = TimedBackend::Times;
  const double whole = std::reduce(work.seconds.begin(), work.seconds.end());
  for (const auto part : {&Times::layers, &Times::attention, &Times::head}) {
    double seconds = 0;
    for (const Times& times : work.parts) seconds += times.*part;
    cells += fmt::format("{:>9.0f}%", 100 * seconds / whole);
  }
  return cells;
}

}  // namespace

std::string measure(const std::string& name, const EngineOptions& options,
                    const Progress& progress) {
  Tuning tuning = tune(options);
  const BackendOptions machine = {options.device, options.threads.value_or(0), options.isa};
  const auto backend = make_backend(machine);
  const OpenModel files = open_model(resolve_model(name, ModelFiles::all, options.reporter));
  tuning = tune(options, files);
  const Architecture& architecture = files.architecture;
  if (architecture.pooling) {
    fail(ErrorKind::bad_model, "bench measures generation, but {} embeds or scores", name);
  }
  const int context = context_limit(architecture, options);
  const auto weights = std::make_shared<Weights>(
      load_weights(*backend, architecture, *files.checkpoint, tuning.weights));

  const CacheOptions cache{.kv_type = tuning.kv_type};
  const CachePlan plan(*backend, architecture, context, cache);
  const auto affordable = [&](std::size_t bytes, std::size_t most) {
    return static_cast<int>(std::clamp<std::size_t>(
        backend->available_bytes() / 3 / std::max<std::size_t>(bytes, 1), 1, most));
  };
  const int blocks = affordable(plan.block_bytes(), 130);
  const int states = affordable(plan.state_bytes(), 32);
  const auto budget =
      static_cast<int>(blocks + divide_up(states * plan.state_bytes(), plan.block_bytes()));
  TimedBackend timed(*backend, *weights->head);
  const auto model = make_decoder(timed, weights, cache, {budget, 512, 32, context});
  fill_pool(*model, blocks, states);

  // Everything takes turns, because a shared machine's speed drifts.
  std::vector<Work> all_work = work_that_fits(context, blocks, states);
  std::optional<cpu::MachineLimits> probe;
  if (options.device == "cpu") probe.emplace(machine);
  Limits limits;
  for (int round = 1; round <= kRounds; ++round) {
    progress(round, kRounds);
    if (probe) limits.operations_per_second.push_back(probe->operations_per_second());
    if (probe) limits.bytes_per_second.push_back(probe->bytes_per_second());
    for (Work& work : all_work) {
      timed.take_times();
      work.seconds.push_back(time_pass(*model, work));
      work.parts.push_back(timed.take_times());
    }
  }

  std::string table = fmt::format("{}: {} MiB of weights on {}\n", name, weights->bytes >> 20,
                                  backend->description());
  if (probe) {
    table += fmt::format("This machine reads {:.1f} GB/s, and multiplies bytes at {:.0f} Gop/s.\n",
                         median(limits.bytes_per_second) / 1e9,
                         median(limits.operations_per_second) / 1e9);
  }
  table += fmt::format("\n{:<26}{:>9}{:>10}{:>8}{:>14}", "one step of", "ms", "tokens/s", "GB/s",
                       "Gop/s");
  if (probe) table += fmt::format("{:>15}{:>10}{:>10}", "layers", "attention", "head");
  table += '\n';
  for (const Work& work : all_work) {
    table += speed_cells(work, bytes_of(*weights, model->cache_layout(), work),
                         operations_of(architecture, work), limits);
    if (probe) table += part_cells(work);
    table += '\n';
  }
  return table;
}

}  // namespace paceline::bench
