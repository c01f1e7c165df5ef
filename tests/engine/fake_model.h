#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "engine/allocations.h"
#include "engine/fake_cache.h"
#include "model/model.h"

namespace paceline::test {

/// What a row of a FakeModel read from its cache.
struct Context {
  std::span<const TokenId> tokens;
  std::uint64_t hash = 0;  ///< Of what it read in every group.
};

using Groups = std::vector<CacheGroup>;

/// Fills a row's logits.
using Script = std::function<void(const Context& context, std::span<float> logits)>;

/// A model whose logits are a script's, and whose draws are the CPU back end's. Its rows see only
/// what its cache holds. It fails the test if the engine breaks Model's contract.
class FakeModel final : public Model {
 public:
  FakeModel(int vocabulary, const ModelLimits& limits, const Groups& groups, Script script)
      : vocabulary_(vocabulary),
        limits_(limits),
        layout_(limits.pool_blocks, groups),
        script_(std::move(script)),
        backend_(make_backend({.threads = 1})),
        logits_(backend_->make_rows(limits.logit_rows, vocabulary)),
        backend_picks_(backend_->make_picks()) {
    for (int group = 0; group < layout_.size(); ++group) groups_.emplace_back(layout_, group);
  }

  int vocabulary() const override { return vocabulary_; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return layout_; }

  std::size_t resident_bytes() const {
    std::size_t bytes = 0;
    for (const FakeGroup& group : groups_) bytes += group.resident_bytes();
    return bytes;
  }

  void forward(const Batch& batch) override {
    const WatchAllocations watch(false);
    before_call();
    ASSERT_GT(batch.row_count(), 0);
    ASSERT_LE(batch.row_count(), limits_.rows);
    ASSERT_LE(batch.logit_count(), limits_.logit_rows);
    pass_rows.push_back(batch.row_count());
    row_tokens_.clear();
    for (const Batch::Row& row : batch.rows()) {
      ASSERT_LT(row.position, limits_.context);
      row_tokens_.push_back(row.token < 0 ? picks_.at(pick_of_token(row.token)).token : row.token);
    }
    hashes_.assign(batch.row_count(), 0);
    for (FakeGroup& group : groups_) {
      group.start_pass(batch);
      for (const auto& sequence : batch.sequences()) {
        group.compute(batch, sequence, row_tokens_, hashes_);
      }
    }
    ASSERT_LE(resident_bytes(), layout_.budget());
    values_.assign(batch.logit_count() * vocabulary_, 0);
    for (int logit_row = 0; logit_row < batch.logit_count(); ++logit_row)
      run_script(batch, logit_row);
    if (!values_.empty()) backend_->write_rows(*logits_, values_);
  }

  void edit_cache(int group, const CacheEdits& edits) override {
    const WatchAllocations watch(false);
    before_call();
    groups_.at(group).edit(edits, layout_.is_flat());
    replays += std::ssize(edits.replays);
    discards += std::ssize(edits.discards);
  }

  std::vector<std::span<std::byte>> block_memory(int group, BlockId block) override {
    const WatchAllocations watch(false);
    restored_blocks += groups_.at(group).is_written(block) ? 0 : 1;
    return groups_.at(group).memory(block);
  }

  void draw(std::span<const Draw> draws) override {
    const WatchAllocations watch(false);
    before_call();
    forget_read_picks();
    for (const Draw& draw : draws) ASSERT_LT(draw.logit_row * vocabulary_, std::ssize(values_));
    backend_->draw(*logits_, draws, *backend_picks_);
    for (Pick pick : backend_->read(*backend_picks_)) {
      pick.top = tops_.emplace_back(pick.top.begin(), pick.top.end());
      picks_.push_back(pick);
    }
  }

  std::span<const Pick> read() override {
    const WatchAllocations watch(false);
    before_call();
    forget_read_picks();
    ++reads;
    picks_were_read_ = true;
    return picks_;
  }

  std::function<void()> before_call = [] {};  ///< May throw, as a broken device would.
  std::vector<int> pass_rows;
  int reads = 0;
  std::int64_t replays = 0;
  std::int64_t discards = 0;
  std::int64_t restored_blocks = 0;  ///< Those that no pass had written before.

 private:
  void forget_read_picks() {
    if (!std::exchange(picks_were_read_, false)) return;
    picks_.clear();
    tops_.clear();
  }

  void run_script(const Batch& batch, int logit_row) {
    const auto rows = batch.rows();
    const int row = batch.logit_rows()[logit_row];
    const Batch::Sequence& sequence = batch.sequences()[rows[row].sequence];
    tokens_.resize(rows[row].position + 1);
    for (int position = 0; position < sequence.computed; ++position) {
      tokens_[position] =
          groups_[0].token_at(slot_of(batch.blocks().subspan(sequence.first_block), position));
    }
    for (int above = row; above >= 0; above = rows[above].parent) {
      tokens_[rows[above].position] = row_tokens_[above];
    }
    script_({tokens_, hashes_[row]},
            std::span(values_).subspan(logit_row * vocabulary_, vocabulary_));
  }

  int vocabulary_;
  ModelLimits limits_;
  CacheLayout layout_;
  Script script_;
  std::vector<FakeGroup> groups_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Rows> logits_;
  std::unique_ptr<Picks> backend_picks_;
  std::vector<float> values_;
  std::vector<TokenId> tokens_;
  std::vector<TokenId> row_tokens_;
  std::vector<std::uint64_t> hashes_;
  std::vector<Pick> picks_;
  std::vector<std::vector<RankedToken>> tops_;
  bool picks_were_read_ = false;
};

/// Logits that depend on every slot read. They are coarse, so they often tie.
inline void hashed_logits(const Context& context, std::span<float> logits) {
  for (std::size_t token = 0; token < logits.size(); ++token) {
    logits[token] = static_cast<float>(mix_bits(context.hash + token * kGoldenGamma) % 24) / 4;
  }
}

}  // namespace paceline::test
