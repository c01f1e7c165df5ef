#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backend/sampling.h"
#include "base/batch.h"

namespace paceline::test {

/// The memory of one group of a fake model. A slot, or a state, holds a hash of all that its row
/// has read, so one wrong slot changes everything after it. It fails the test if a row reads what
/// was never written, or is being written by another sequence.
class FakeGroup {
 public:
  FakeGroup(const CacheLayout& layout, int group)
      : needs_(layout[group]), group_(group), capacity_(layout.capacity(group)) {}

  /// What its blocks take, from when they are written until they are discarded.
  std::size_t resident_bytes() const { return resident_.size() * needs_.block_bytes; }
  bool is_written(BlockId block) const { return resident_.contains(block); }
  TokenId token_at(Slot slot) const { return slots_.at(slot).token; }

  /// What `memory` gives of a block, at most.
  static constexpr std::size_t kBlockBytes =
      kBlockTokens * (sizeof(TokenId) + sizeof(std::uint64_t));

  std::vector<std::span<std::byte>> memory(BlockId block) {
    std::vector<std::span<std::byte>> pieces;
    for (int i = 0; i < (needs_.is_state() ? 1 : kBlockTokens); ++i) {
      Stored& slot = write(block * kBlockTokens + i);
      slot.pass = kBeforeAnyPass;
      pieces.push_back(as_writable_bytes(std::span(&slot.token, 1)));
      pieces.push_back(as_writable_bytes(std::span(&slot.hash, 1)));
    }
    return pieces;
  }

  void start_pass(const Batch& batch) {
    ++pass_;
    log_.assign(batch.row_count(), 0);
    for (const Batch::Sequence& sequence : batch.sequences()) {
      const int rows = needs_.is_state() ? 1 : sequence.known_rows + sequence.draft_rows;
      for (int row = sequence.first_row; row < sequence.first_row + rows; ++row) {
        const Slot slot = place_of(batch, row);
        ASSERT_EQ(slot < capacity_ * kBlockTokens, batch.guess(row) < 0);
        ASSERT_TRUE(!needs_.is_state() || sequence.computed == 0 || slots_.contains(slot));
        ASSERT_NE(std::exchange(write(slot).pass, pass_), pass_) << "two rows write slot " << slot;
      }
    }
  }

  /// Enters a sequence's rows, and mixes what each of them sees into its element of `hashes`.
  void compute(const Batch& batch, const Batch::Sequence& sequence, std::span<const TokenId> tokens,
               std::span<std::uint64_t> hashes) {
    const auto rows = batch.rows();
    const int end = sequence.first_row + sequence.known_rows + sequence.draft_rows;
    // For each row, the sum over its ancestors and the cache, or else the state after it.
    std::vector<std::uint64_t> after(rows.size());
    const std::vector<std::uint64_t> cached = read_cached(batch, sequence);
    for (int row = sequence.first_row; row < end; ++row) {
      const int parent = rows[row].parent;
      const std::uint64_t own = mix_bits(hashes[row] + tokens[row] + kGoldenGamma);
      const std::uint64_t before = parent < 0 ? cached.back() : after[parent];
      if (needs_.is_state()) {
        hashes[row] = after[row] = mix_bits(before + own);
        if (batch.guess(row) >= 0) log_[batch.guess(row)] = own;
        if (batch.guess(row) < 0) write(place_of(batch, row)).hash = after[row];
        continue;
      }
      std::uint64_t seen = before;
      if (const int first = rows[row].position + 1 - needs_.window;
          needs_.window > 0 && first > 0) {
        int gone = row;
        while (gone >= 0 && rows[gone].position >= first) gone = rows[gone].parent;
        seen -= gone >= 0 ? after[gone] : cached.end()[first - sequence.computed - 1];
      }
      hashes[row] = mix_bits(seen + own);
      after[row] = before + hashes[row];
      write(place_of(batch, row)) = {tokens[row], hashes[row], pass_};
    }
  }

  void edit(const CacheEdits& edits, bool is_flat) {
    std::set<Slot> written;
    for (const auto [from, to, count] : edits.copies) {
      ASSERT_LE(std::max(from % kBlockTokens, to % kBlockTokens) + count, kBlockTokens);
      for (int i = 0; i < (needs_.is_state() ? 1 : count); ++i) {
        ASSERT_TRUE(written.insert(to + i).second || !is_flat);
        ASSERT_TRUE(slots_.contains(from + i));
        write(to + i) = slots_.at(from + i);
      }
    }
    for (const auto [from, to, count] : edits.copies) {
      for (int i = 0; is_flat && i < count; ++i) ASSERT_FALSE(written.contains(from + i));
    }
    for (const auto [guess, state] : edits.replays) {
      std::uint64_t& hash = slots_.at(state * kBlockTokens).hash;
      hash = mix_bits(hash + log_.at(guess));
    }
    for (const BlockId block : edits.discards) {
      resident_.erase(block);
      for (int i = 0; i < kBlockTokens; ++i) slots_.erase(block * kBlockTokens + i);
    }
  }

 private:
  static constexpr int kBeforeAnyPass = 1;

  struct Stored {
    TokenId token = -1;
    std::uint64_t hash = 0;
    int pass = 0;  ///< The last that wrote it.
  };

  Slot place_of(const Batch& batch, int row) const {
    if (!needs_.is_state()) return batch.slot(row, group_);
    return batch.state(batch.sequences()[batch.rows()[row].sequence], group_) * kBlockTokens;
  }

  Stored& write(Slot slot) {
    if (slot < capacity_ * kBlockTokens) resident_.insert(slot / kBlockTokens);
    return slots_[slot];
  }

  /// The state, or the running sums of the slots that the first row sees, starting with 0.
  std::vector<std::uint64_t> read_cached(const Batch& batch, const Batch::Sequence& sequence) {
    std::vector<std::uint64_t> sums = {0};
    if (sequence.computed == 0) return sums;
    if (needs_.is_state()) return {slots_.at(place_of(batch, sequence.first_row)).hash};
    const auto blocks = batch.blocks(group_).subspan(sequence.first_block);
    const int first = needs_.window > 0 ? std::max(sequence.computed + 1 - needs_.window, 0) : 0;
    for (int position = first; position < sequence.computed; ++position) {
      const Stored& slot = slots_[slot_of(blocks, position)];
      EXPECT_TRUE(slot.pass > 0 && slot.pass < pass_) << "a row may not read position " << position;
      sums.push_back(sums.back() + slot.hash);
    }
    return sums;
  }

  CacheGroup needs_;
  int group_;
  int capacity_;
  int pass_ = kBeforeAnyPass;
  std::unordered_map<Slot, Stored> slots_;
  std::set<BlockId> resident_;
  std::vector<std::uint64_t> log_;  ///< What each guess of the last pass would add to a state.
};

}  // namespace paceline::test
