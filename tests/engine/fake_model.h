#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "backend/backend.h"
#include "model/model.h"

namespace paceline::test {

/// What a row of a FakeModel read from its KV slots.
struct Context {
  std::span<const TokenId> tokens;
  std::uint64_t hash = 0;  ///< Of every slot's contents, each a hash of what its own row read.
};

/// Fills a row's logits.
using Script = std::function<void(const Context& context, std::span<float> logits)>;

/// A model whose logits are a script's, and whose draws are the CPU back end's. Its rows see only
/// what its KV slots hold, so one wrong slot changes everything after it. It fails the test if the
/// engine breaks Model's contract.
class FakeModel final : public Model {
 public:
  FakeModel(int vocabulary, const ModelLimits& limits, Script script)
      : vocabulary_(vocabulary),
        limits_(limits),
        script_(std::move(script)),
        slots_(limits.pool_blocks * kBlockTokens + limits.logit_rows),
        backend_(make_backend({.threads = 1})),
        logits_(backend_->make_rows(limits.logit_rows, vocabulary)),
        backend_picks_(backend_->make_picks()) {}

  int vocabulary() const override { return vocabulary_; }
  const ModelLimits& limits() const override { return limits_; }

  void forward(const Batch& batch) override {
    before_call();
    ASSERT_GT(batch.row_count(), 0);
    ASSERT_LE(batch.row_count(), limits_.rows);
    ASSERT_LE(batch.logit_count(), limits_.logit_rows);
    pass_rows.push_back(batch.row_count());
    for (const Batch::Row& row : batch.rows()) {
      ASSERT_LT(row.position, limits_.context);
      Stored& slot = slots_.at(row.slot);
      ASSERT_NE(slot.pass, pass_rows.size()) << "two rows write slot " << row.slot;
      slot.pass = pass_rows.size();
    }
    values_.assign(batch.logit_count() * vocabulary_, 0);
    for (const Batch::Sequence& sequence : batch.sequences()) compute(batch, sequence);
    if (!values_.empty()) backend_->write_rows(*logits_, values_);
  }

  void copy_kv(std::span<const SlotCopy> copies) override {
    before_call();
    std::set<Slot> written;
    for (const SlotCopy& copy : copies) {
      ASSERT_LE(std::max(copy.from % kBlockTokens, copy.to % kBlockTokens) + copy.count,
                kBlockTokens);
      for (int i = 0; i < copy.count; ++i) ASSERT_TRUE(written.insert(copy.to + i).second);
    }
    for (const SlotCopy& copy : copies) {
      for (int i = 0; i < copy.count; ++i) {
        ASSERT_FALSE(written.contains(copy.from + i));
        slots_.at(copy.to + i) = slots_.at(copy.from + i);
      }
    }
  }

  void draw(std::span<const Draw> draws) override {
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
    before_call();
    forget_read_picks();
    ++reads;
    picks_were_read_ = true;
    return picks_;
  }

  std::function<void()> before_call = [] {};  ///< May throw, as a broken device would.
  std::vector<int> pass_rows;
  int reads = 0;

 private:
  struct Stored {
    TokenId token = -1;
    std::uint64_t hash = 0;
    std::size_t pass = 0;  ///< The last that wrote it.
  };

  void forget_read_picks() {
    if (!std::exchange(picks_were_read_, false)) return;
    picks_.clear();
    tops_.clear();
  }

  void compute(const Batch& batch, const Batch::Sequence& sequence) {
    const auto blocks = batch.blocks().subspan(sequence.first_block);
    std::uint64_t cached = 0;
    tokens_.clear();
    for (int position = 0; position < sequence.computed; ++position) {
      const Stored& slot = slots_.at(slot_of(blocks, position));
      ASSERT_NE(slot.pass, pass_rows.size()) << "a row reads what another sequence is writing";
      cached = mix_bits(cached + slot.hash);
      tokens_.push_back(slot.token);
    }

    const auto rows = batch.rows();
    seen_.resize(rows.size());
    const int end = sequence.first_row + sequence.known_rows + sequence.draft_rows;
    for (int index = sequence.first_row; index < end; ++index) {
      const Batch::Row& row = rows[index];
      const std::uint64_t before = row.parent < 0 ? cached : seen_[row.parent];
      Stored& slot = slots_[row.slot];
      slot.token = row.token < 0 ? picks_.at(pick_of_token(row.token)).token : row.token;
      slot.hash = mix_bits(before ^ mix_bits(slot.token + kGoldenGamma));
      seen_[index] = mix_bits(before + slot.hash);

      const auto wanted = std::ranges::find(batch.logit_rows(), index);
      if (wanted == batch.logit_rows().end()) continue;
      tokens_.resize(row.position + 1);
      for (int above = index; above >= 0; above = rows[above].parent) {
        tokens_[rows[above].position] = slots_[rows[above].slot].token;
      }
      const auto logit_row = wanted - batch.logit_rows().begin();
      script_({tokens_, seen_[index]},
              std::span(values_).subspan(logit_row * vocabulary_, vocabulary_));
    }
  }

  int vocabulary_;
  ModelLimits limits_;
  Script script_;
  std::vector<Stored> slots_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Rows> logits_;
  std::unique_ptr<Picks> backend_picks_;
  std::vector<float> values_;
  std::vector<TokenId> tokens_;
  std::vector<std::uint64_t> seen_;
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
