#include "model/pooler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "backend/portable_math.h"
#include "model/forward.h"
#include "model/pooling.h"

namespace paceline {
namespace {

/// With room for the two prompts that a plan may add to a full step.
ModelLimits with_whole_prompts(ModelLimits limits) {
  if (!limits.whole_prompts) return limits;
  limits.logit_rows = limits.rows + 2;
  limits.rows += 2 * limits.context;
  return limits;
}

void activate_on_host(PoolingStage::Activation activation, std::span<float> values) {
  for (float& x : values) {
    if (activation == PoolingStage::Activation::tanh) {
      x = static_cast<float>(2 * portable_sigmoid(2.0 * x) - 1);
    } else if (activation == PoolingStage::Activation::silu) {
      x = static_cast<float>(x * portable_sigmoid(x));
    }
  }
}

class Pooler final : public Model {
 public:
  Pooler(Backend& backend, std::shared_ptr<const Weights> weights, const CacheOptions& cache,
         const ModelLimits& limits)
      : backend_(backend),
        weights_(std::move(weights)),
        architecture_(weights_->architecture),
        spec_(*architecture_.pooling),
        width_(architecture_.hidden_size),
        limits_(limits),
        room_(with_whole_prompts(limits)),
        caches_(backend, CachePlan(backend, architecture_, limits.context, cache), limits),
        pass_(backend.make_pass({room_.rows, limits.context})),
        no_picks_(backend.make_picks()),
        forward_(backend, *pass_, *weights_, caches_, room_),
        addend_(width_) {
    if (spec_.both_ways) forward_.keep_every_row();
    stage_rows_.push_back(backend.make_rows(room_.logit_rows, architecture_.hidden_size));
    for (const PoolingStage& stage : spec_.stages) {
      stage_rows_.push_back(backend.make_rows(room_.logit_rows, stage.outputs));
    }
  }

  int vocabulary() const override { return architecture_.vocabulary; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return caches_.layout(); }

  void forward(const Batch& batch) override {
    backend_.run(*pass_, batch, *no_picks_, [&] {
      embed(batch);
      Rows* const last = forward_.run_layers(batch, [](int /*layer*/) {});
      if (last == nullptr) return;
      if (spec_.both_ways) {
        read_states(forward_.residual(), batch.row_count(), states_);
        pool(batch);
      } else {
        read_states(*last, batch.logit_count(), vectors_);
      }
      for (std::size_t stage = 0; stage < spec_.stages.size(); ++stage) {
        run_stage(stage, batch.logit_count());
      }
    });
    weights_->checkpoint->require_intact();
  }

  void edit_cache(int group, const CacheEdits& edits) override { caches_.edit(group, edits); }

  void draw(std::span<const Draw> draws) override {
    const std::size_t width = spec_.width;
    for (const Draw& draw : draws) {
      const auto vector = std::span(vectors_).subspan(draw.logit_row * width, width);
      const bool is_finite = std::ranges::all_of(vector, [](float x) { return std::isfinite(x); });
      unread_.push_back({.failed = !is_finite, .pooled = vector});
    }
  }

  std::span<const Pick> read() override {
    read_.swap(unread_);
    unread_.clear();
    return read_;
  }

 private:
  // The tables are large and a pass needs little of them, so they stay on the host.
  void embed(const Batch& batch) {
    const TokenTables& tables = spec_.tables;
    states_.resize(batch.row_count() * width_);
    float* state = states_.data();
    int next_position = 0;
    for (const Batch::Row& row : batch.rows()) {
      const TokenId token = row.token & ~(kSecondTextMark | kUnpooledMark);
      if (row.position == 0) next_position = tables.padding ? *tables.padding + 1 : 0;
      read_row(tables.words, token, state);
      if (tables.types) {
        const bool has_two = forward_[tables.types]->shape[0] > 1;
        add_row(tables.types, has_two && (row.token & kSecondTextMark) != 0 ? 1 : 0, state);
      }
      if (tables.positions) {
        add_row(tables.positions, token == tables.padding ? token : next_position++, state);
      }
      state += width_;
    }
    Rows& residual = forward_.residual();
    const int rows = batch.row_count();
    backend_.write_rows(residual, states_);
    tables.norm.apply(forward_, residual, residual, rows);
    if (const float scale = architecture_.embedding_scale; scale != 1) {
      backend_.scale(*pass_,
                     {.input = &residual, .factor = scale, .output = &residual, .rows = rows});
    }
  }

  void read_row(TableId table, int row, float* to) const {
    read_floats(*forward_[table], row * width_, width_, to);
  }

  void add_row(TableId table, int row, float* to) {
    read_row(table, row, addend_.data());
    std::transform(addend_.begin(), addend_.end(), to, to, std::plus());
  }

  void read_states(Rows& rows, int count, std::vector<float>& states) {
    spec_.final_norm.apply(forward_, rows, rows, count);
    if (architecture_.final_norm) {
      backend_.scale(*pass_, {.input = &rows,
                              .norm = &weights_->final_norm(),
                              .norm_epsilon = architecture_.norm_epsilon,
                              .output = &rows,
                              .rows = count});
    }
    states.resize(count * width_);
    backend_.read_rows(rows, states);
  }

  void pool(const Batch& batch) {
    vectors_.clear();
    for (const int last : batch.logit_rows()) {
      int first = batch.sequences()[batch.rows()[last].sequence].first_row;
      while (first < last && (batch.rows()[first].token & kUnpooledMark) != 0) ++first;
      const float* const start =
          &states_[(spec_.mode == PoolingMode::last ? last : first) * width_];
      float* const vector = &*vectors_.insert(vectors_.end(), start, start + width_);
      if (spec_.mode == PoolingMode::first || spec_.mode == PoolingMode::last) continue;
      for (int row = first + 1; row <= last; ++row) {
        const float* const state = &states_[row * width_];
        for (std::size_t i = 0; i < width_; ++i) {
          vector[i] =
              spec_.mode == PoolingMode::max ? std::max(state[i], vector[i]) : vector[i] + state[i];
        }
      }
      if (spec_.mode != PoolingMode::mean) continue;
      for (std::size_t i = 0; i < width_; ++i) vector[i] /= static_cast<float>(last + 1 - first);
    }
  }

  void run_stage(std::size_t index, int count) {
    const PoolingStage& stage = spec_.stages[index];
    Rows& output = *stage_rows_[index + 1];
    const bool has_gelu = stage.activation == PoolingStage::Activation::gelu;
    backend_.write_rows(*stage_rows_[index], vectors_);
    backend_.project(*pass_, {.input = stage_rows_[index].get(),
                              .weights = forward_[stage.linear.weights].front().get(),
                              .output = &output,
                              .rows = count,
                              .bias = forward_[stage.linear.bias],
                              .gate = has_gelu ? Gate::exact_gelu : Projection().gate});
    vectors_.resize(static_cast<std::size_t>(count) * stage.outputs);
    backend_.read_rows(output, vectors_);
    activate_on_host(stage.activation, vectors_);
    if (!stage.norm) return;
    backend_.write_rows(output, vectors_);
    stage.norm.apply(forward_, output, output, count);
    backend_.read_rows(output, vectors_);
  }

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  const Architecture& architecture_;
  const PoolingSpec& spec_;
  std::size_t width_;  ///< Of a token's state.
  ModelLimits limits_;
  ModelLimits room_;
  CacheStores caches_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> no_picks_;
  Forward forward_;
  std::vector<std::unique_ptr<Rows>> stage_rows_;  ///< Before the first stage, and after each.
  std::vector<float> addend_;
  std::vector<float> states_;   ///< One for each row.
  std::vector<float> vectors_;  ///< One for each logit row.
  std::vector<Pick> unread_;
  std::vector<Pick> read_;
};

}  // namespace

std::unique_ptr<Model> make_pooler(Backend& backend, std::shared_ptr<const Weights> weights,
                                   const CacheOptions& cache, const ModelLimits& limits) {
  return std::make_unique<Pooler>(backend, std::move(weights), cache, limits);
}

}  // namespace paceline
