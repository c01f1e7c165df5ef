#include "cache/kv_cache.h"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <utility>

#include "base/numbers.h"
#include "base/vectors.h"

namespace paceline {

KvCache::KvCache(CacheLayout layout, std::size_t max_cached)
    : layout_(std::move(layout)), memory_(layout_, max_cached, index_) {}

PrefixMatch KvCache::adopt(BlockTable& table, std::span<const TokenId> tokens) {
  const int first = table.computed / kBlockTokens;
  PrefixMatch match{.length = table.computed};
  int served = first;
  std::array<int, kMaxCacheGroups> unbroken_from{};  // Where each group's last gap ends.
  chain_.clear();
  for (int index = first; index < full_blocks(tokens); ++index) {
    const NodeId parent = chain_.empty() ? table.prefix : chain_.back();
    const PrefixKey key = key_after(table.tenant, parent, tokens, index);
    const NodeId node = index_.find(key);
    if (node == kNoNode || index_.block(node, 0) == kNoBlock) {
      match.next_block = key.hash();
      break;
    }
    chain_.push_back(node);
    match.length = (index + 1) * kBlockTokens;
    bool serves = true;
    for (int group = 1; group < layout_.size(); ++group) {
      if (index_.block(node, group) == kNoBlock) unbroken_from[group] = index + 1;
      const CacheGroup& needs = layout_[group];
      serves &=
          unbroken_from[group] <= (needs.is_state() ? index : needs.first_block(match.length));
    }
    if (serves) served = index + 1;
    match.last_block = serves ? std::nullopt : std::optional(key.hash());
  }
  if (served > first) take_over(table, std::span(chain_).first(served - first));
  return match;
}

// All that is new is held before anything old is released, because a release may evict.
void KvCache::take_over(BlockTable& table, std::span<const NodeId> chain) {
  const int first = table.computed / kBlockTokens;
  const int end = first + static_cast<int>(chain.size());
  GroupBlocks replaced;
  for (int group = 0; group < layout_.size(); ++group) {
    replaced[group].reserve(table.blocks[group].size());
    reserve_more(table.blocks[group], chain.size());
  }
  table.computed = end * kBlockTokens;
  for (int group = 0; group < layout_.size(); ++group) {
    std::vector<BlockId>& blocks = table.blocks[group];
    const auto put = [&](int index, NodeId node) {
      if (std::ssize(blocks) <= index) blocks.resize(index + 1, kNoBlock);
      const BlockId old = std::exchange(blocks[index], index_.block(node, group));
      memory_.hold(group, blocks[index]);
      if (old != kNoBlock) replaced[group].push_back(old);
    };
    if (layout_[group].is_state()) {
      put(0, chain.back());
      continue;
    }
    if (std::ssize(blocks) < end) blocks.resize(end, kNoBlock);
    const int first_read = std::max(first, layout_[group].first_block(table.computed));
    for (int index = first_read; index < end; ++index) put(index, chain[index - first]);
  }
  index_.hold(chain.back());
  move_prefix(table, chain.back());
  for (int group = 0; group < layout_.size(); ++group) {
    for (const BlockId block : replaced[group]) memory_.release(group, block, /*keep=*/true);
  }
  slide(table, first * kBlockTokens);
}

std::size_t KvCache::bytes_in_common(Tenant tenant, std::span<const TokenId> tokens) const {
  NodeId node = kEmptyPrefix;
  int index = 0;
  for (; index < full_blocks(tokens); ++index) {
    node = index_.find(key_after(tenant, node, tokens, index));
    const BlockId block = node == kNoNode ? kNoBlock : index_.block(node, 0);
    if (block == kNoBlock || memory_.holders(0, block) == 0) break;
  }
  return index * layout_[0].block_bytes;
}

std::size_t KvCache::bytes_to_reach(const BlockTable& table, int length, int chunk) const {
  chunk = std::min(chunk, length - table.computed);
  std::size_t bytes = 0;
  for (int group = 0; group < layout_.size(); ++group) {
    const CacheGroup& needs = layout_[group];
    const auto held = std::ssize(table.blocks[group]) - needs.first_block(table.computed);
    const auto further = std::max<std::ptrdiff_t>(needs.most_blocks(length, chunk) - held, 0);
    bytes += (further + (shares_open_block(table, group) ? 1 : 0)) * needs.block_bytes;
  }
  return bytes;
}

int KvCache::stop_before(const BlockTable& table, int length) const {
  for (int group = 1; group < layout_.size(); ++group) {
    if (layout_[group].is_state() && memory_.can_cache(group)) {
      return table.landmarks.next_snapshot(table.computed, length);
    }
  }
  return length;
}

std::size_t KvCache::bytes_needed(const BlockTable& table, int length) const {
  const int further = divide_up(std::max(length - table.capacity(), 0), kBlockTokens);
  std::size_t bytes = further * layout_.block_bytes();
  for (int group = 0; group < layout_.size(); ++group) {
    const bool lacks_state = layout_[group].is_state() && table.blocks[group].empty();
    if (lacks_state || shares_open_block(table, group)) bytes += layout_[group].block_bytes;
  }
  return bytes;
}

void KvCache::reserve(BlockTable& table, int length) {
  assert(bytes_needed(table, length) <= available());
  for (int group = 0; group < layout_.size(); ++group) own_open_block(table, group);
  stretch(table, length);
}

int KvCache::stretch(BlockTable& table, int length) {
  while (table.capacity() < length && available() >= layout_.block_bytes()) {
    for (int group = 0; group < layout_.size(); ++group) {
      if (!layout_[group].is_state()) add_block(table, group);
    }
  }
  return std::min(length, table.capacity());
}

int KvCache::keep_guesses(BlockTable& table, const Batch& batch, int last_row) {
  const auto rows = batch.rows();
  const int length = stretch(table, rows[last_row].position + 1);
  std::array<int, kMaxDraftDepth> path{};  // From its end.
  int depth = 0;
  for (int row = last_row; batch.guess(row) >= 0; row = rows[row].parent) {
    if (rows[row].position < length) path[depth++] = row;
  }
  while (depth > 0) {
    const int row = path[--depth];
    for (int group = 0; group < layout_.size(); ++group) {
      const std::vector<BlockId>& blocks = table.blocks[group];
      if (layout_[group].is_state()) {
        edits_[group].replays.push_back({batch.guess(row), blocks.front()});
      } else {
        edits_[group].copies.push_back(
            {batch.slot(row, group), slot_of(blocks, rows[row].position)});
      }
    }
  }
  return length;
}

void KvCache::commit(BlockTable& table, std::span<const TokenId> tokens) {
  assert(table.computed <= std::ssize(tokens) && std::ssize(tokens) <= table.capacity());
  const int before = std::exchange(table.computed, static_cast<int>(tokens.size()));
  for (int index = before / kBlockTokens; index < full_blocks(tokens); ++index) {
    move_prefix(table, index_.hold(key_after(table.tenant, table.prefix, tokens, index)));
    for (int group = 0; group < layout_.size(); ++group) {
      if (!layout_[group].is_state()) {
        publish(table, group, index);
      } else if (table.computed == (index + 1) * kBlockTokens && memory_.can_cache(group) &&
                 table.landmarks.want_snapshot(table.computed)) {
        publish(table, group, 0);
      }
    }
  }
  slide(table, before);
}

BlockTable KvCache::fork(const BlockTable& table) {
  BlockTable copy = table;
  const int blocks = divide_up(table.computed, kBlockTokens);
  for (int group = 0; group < layout_.size(); ++group) {
    copy.blocks[group].resize(layout_[group].is_state() ? std::min(blocks, 1) : blocks);
    for (const BlockId block : copy.blocks[group]) {
      if (block != kNoBlock) memory_.hold(group, block);
    }
  }
  index_.hold(copy.prefix);
  return copy;
}

void KvCache::shrink(BlockTable& table) {
  if (!layout_.is_flat()) return release(table);
  memory_.release(0, table.blocks[0].back(), /*keep=*/true);
  table.blocks[0].pop_back();
  if (table.computed / kBlockTokens > std::ssize(table.blocks[0])) {
    const NodeId parent = index_.parent(table.prefix);
    index_.hold(parent);
    move_prefix(table, parent);
  }
  table.computed = std::min(table.computed, table.capacity());
}

// What is released first is evicted first. So the ends go first, and the full group last, since
// without it the others serve nothing.
void KvCache::release(BlockTable& table) {
  for (int group = layout_.size() - 1; group >= 0; --group) {
    for (std::vector<BlockId>& blocks = table.blocks[group]; !blocks.empty(); blocks.pop_back()) {
      if (blocks.back() != kNoBlock) memory_.release(group, blocks.back(), /*keep=*/true);
    }
  }
  move_prefix(table, kEmptyPrefix);
  table.computed = 0;
}

void KvCache::evict_all() {
  memory_.evict_all();
  edits_ = {};
}

void KvCache::take_edits(FunctionRef<void(int group, const CacheEdits& edits)> make) {
  memory_.list_discards(edits_);
  for (int group = 0; group < layout_.size(); ++group) {
    if (!edits_[group].empty()) make(group, std::exchange(edits_[group], {}));
  }
}

int KvCache::open_index(const BlockTable& table, int group) const {
  if (layout_[group].is_state()) return table.blocks[group].empty() ? -1 : 0;
  return table.computed % kBlockTokens == 0 ? -1 : table.computed / kBlockTokens;
}

bool KvCache::shares_open_block(const BlockTable& table, int group) const {
  const int index = open_index(table, group);
  return index >= 0 && memory_.holders(group, table.blocks[group][index]) > 1;
}

void KvCache::add_block(BlockTable& table, int group) {
  reserve_more(table.blocks[group], 1);
  table.blocks[group].push_back(memory_.take(group));
}

void KvCache::own_open_block(BlockTable& table, int group) {
  std::vector<BlockId>& blocks = table.blocks[group];
  const int index = open_index(table, group);
  if (index < 0) {
    if (layout_[group].is_state()) add_block(table, group);
    return;
  }
  if (!shares_open_block(table, group)) {
    if (!index_.contains(group, blocks[index])) return;
    // A snapshot is kept only if there is room: no sequence waits for one.
    if (available() < layout_[group].block_bytes) return memory_.withdraw(group, blocks[index]);
  }
  reserve_more(edits_[group].copies, 1);
  const BlockId shared = std::exchange(blocks[index], memory_.take(group));
  edits_[group].copies.push_back({.from = shared * kBlockTokens,
                                  .to = blocks[index] * kBlockTokens,
                                  .count = table.computed % kBlockTokens});
  memory_.release(group, shared, /*keep=*/true);
}

// Puts a block on the table's prefix. The engine is exact, so one that is there has the same bits.
void KvCache::publish(BlockTable& table, int group, int index) {
  BlockId& own = table.blocks[group][index];
  const BlockId twin = index_.block(table.prefix, group);
  if (twin == kNoBlock) return index_.attach(table.prefix, group, own);
  if (layout_[group].is_state()) return;  // To share it would only cost a copy.
  memory_.hold(group, twin);
  memory_.release(group, std::exchange(own, twin), /*keep=*/false);
}

// Lets go of the blocks that the token at `before` read, and the next one will not.
void KvCache::slide(BlockTable& table, int before) {
  for (int group = 1; group < layout_.size(); ++group) {
    const CacheGroup& needs = layout_[group];
    for (int index = needs.first_block(before); index < needs.first_block(table.computed);
         ++index) {
      const BlockId block = std::exchange(table.blocks[group][index], kNoBlock);
      if (block != kNoBlock) memory_.release(group, block, table.landmarks.need(needs, index));
    }
  }
}

void KvCache::move_prefix(BlockTable& table, NodeId held) {
  index_.release(std::exchange(table.prefix, held));
}

}  // namespace paceline
