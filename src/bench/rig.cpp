#include "bench/rig.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/sizing.h"
#include "hub/hub.h"
#include "model/decoder.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace paceline::bench {
namespace {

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
      row = batch.add_draft(static_cast<TokenId>(mix_bits(-1 - guess) % model.vocabulary()), row);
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

}  // namespace

Rig::Rig(const std::string& name, const EngineOptions& options, int tokens) {
  Tuning tuning = tune(options);
  backend_ = make_backend({options.device, options.threads.value_or(0), options.isa});
  const OpenModel files = open_model(resolve_model(name, ModelFiles::all, options.reporter));
  tuning = tune(options, files);
  const Architecture& architecture = files.architecture;
  if (architecture.pooling) {
    fail(ErrorKind::bad_model, "bench measures generation, but {} embeds or scores", name);
  }
  context_ = context_limit(architecture, options);
  weights_ = std::make_shared<Weights>(
      load_weights(*backend_, architecture, *files.checkpoint, tuning.weights));

  const CacheOptions cache{.kv_type = tuning.kv_type};
  const CachePlan plan(*backend_, architecture, context_, cache);
  const auto affordable = [&](std::size_t bytes, std::size_t most) {
    return static_cast<int>(std::clamp<std::size_t>(
        backend_->available_bytes() / 3 / std::max<std::size_t>(bytes, 1), 1, most));
  };
  blocks_ = affordable(plan.block_bytes(), divide_up(tokens, kBlockTokens));
  states_ = affordable(plan.state_bytes(), 32);
  const auto budget =
      static_cast<int>(blocks_ + divide_up(states_ * plan.state_bytes(), plan.block_bytes()));
  timed_ = std::make_unique<TimedBackend>(*backend_, *weights_->head);
  model_ = make_decoder(*timed_, weights_, cache, {budget, 512, 32, context_});
  fill_cache();
}

/// Blocks that were never written would all be one cached page of zeros.
void Rig::fill_cache() {
  time_pass(*model_, {1, 0, kBlockTokens});
  const CacheLayout& layout = model_->cache_layout();
  for (int group = 0; group < layout.size(); ++group) {
    std::vector<SlotCopy> copies;
    for (int block = 1; block < (layout[group].is_state() ? states_ : blocks_); ++block) {
      copies.push_back({0, block * kBlockTokens, kBlockTokens});
    }
    model_->edit_cache(group, {copies});
  }
}

std::string Rig::description() const {
  return fmt::format("{} MiB of weights on {}", weights_->bytes >> 20, backend_->description());
}

bool Rig::fits(const Work& work) const {
  return work.context + work.rows <= context_ && work.sequences * work.blocks_each() <= blocks_ &&
         work.sequences <= states_;
}

Timing Rig::time(const Work& work) {
  timed_->take_times();
  const double seconds = time_pass(*model_, work);
  return {seconds, timed_->take_times()};
}

/// The last layer's second half and the head see only the rows that want logits.
double Rig::operations(const Work& work) const {
  const Architecture& model = weights_->architecture;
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

/// Of an embedding that is not also the head, a pass reads next to nothing.
double Rig::weight_bytes(const Work& work) const {
  const std::vector<MatrixSpec>& matrices = weights_->architecture.matrices;
  auto bytes = static_cast<double>(weights_->bytes - weights_->embedding_bytes);
  if (const MatrixSpec& experts = *std::ranges::max_element(matrices, {}, &MatrixSpec::bank);
      experts.bank > 0) {
    const double missed = 1 - static_cast<double>(experts.chosen) / experts.bank;
    bytes -= static_cast<double>(weights_->bank_bytes) * std::pow(missed, work.tokens());
  }
  return bytes;
}

double Rig::cache_bytes(const Work& work) const {
  const CacheLayout& layout = model_->cache_layout();
  double bytes = 0;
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

}  // namespace paceline::bench
