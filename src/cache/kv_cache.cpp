#include "cache/kv_cache.h"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <utility>

#include "base/numbers.h"

namespace paceline {
namespace {

int full_blocks(std::span<const TokenId> tokens) {
  return static_cast<int>(tokens.size() / kBlockTokens);
}

PrefixKey key_after(Tenant tenant, BlockId parent, std::span<const TokenId> tokens, int index) {
  PrefixKey key{.tenant = tenant, .parent = parent};
  std::copy_n(tokens.begin() + std::ptrdiff_t{index} * kBlockTokens, kBlockTokens,
              key.tokens.begin());
  return key;
}

PrefixKey key_at(const BlockTable& table, std::span<const TokenId> tokens, int index) {
  return key_after(table.tenant, index == 0 ? kNoBlock : table.blocks[index - 1], tokens, index);
}

}  // namespace

KvCache::KvCache(int total_blocks, int max_cached)
    : pool_(total_blocks), index_(total_blocks), max_cached_(max_cached) {}

void KvCache::adopt(BlockTable& table, std::span<const TokenId> tokens) {
  for (int index = table.computed / kBlockTokens; index < full_blocks(tokens); ++index) {
    const BlockId block = index_.find(key_at(table, tokens, index));
    if (block == kNoBlock) return;
    point_at(table, index, block);
    table.computed = (index + 1) * kBlockTokens;
  }
}

int KvCache::blocks_in_common(Tenant tenant, std::span<const TokenId> tokens) const {
  BlockId block = kNoBlock;
  for (int index = 0; index < full_blocks(tokens); ++index) {
    block = index_.find(key_after(tenant, block, tokens, index));
    if (block == kNoBlock || pool_.holders(block) == 0) return index;
  }
  return full_blocks(tokens);
}

std::optional<std::uint64_t> KvCache::next_block_hash(const BlockTable& table,
                                                      std::span<const TokenId> tokens) {
  const int index = table.computed / kBlockTokens;
  if (index >= full_blocks(tokens)) return std::nullopt;
  return key_at(table, tokens, index).hash();
}

int KvCache::blocks_needed(const BlockTable& table, int length) const {
  const int further = divide_up(std::max(length - table.capacity(), 0), kBlockTokens);
  return further + (must_copy(table) ? 1 : 0);
}

void KvCache::reserve(BlockTable& table, int length, std::vector<SlotCopy>& copies) {
  assert(blocks_needed(table, length) <= available());
  if (must_copy(table)) {
    BlockId& last = table.blocks[table.computed / kBlockTokens];
    const BlockId shared = std::exchange(last, take_block());
    copies.push_back({.from = shared * kBlockTokens,
                      .to = last * kBlockTokens,
                      .count = table.computed % kBlockTokens});
    release_block(shared);
  }
  stretch(table, length);
}

int KvCache::stretch(BlockTable& table, int length) {
  while (table.capacity() < length && available() > 0) table.blocks.push_back(take_block());
  return std::min(length, table.capacity());
}

void KvCache::commit(BlockTable& table, std::span<const TokenId> tokens) {
  assert(table.computed <= std::ssize(tokens) && std::ssize(tokens) <= table.capacity());
  for (int index = table.computed / kBlockTokens; index < full_blocks(tokens); ++index) {
    const PrefixKey key = key_at(table, tokens, index);
    const BlockId twin = index_.find(key);
    if (twin == kNoBlock) {
      index_.insert(table.blocks[index], key);
    } else {
      point_at(table, index, twin);  // The engine is exact, so the twin has the same bits.
    }
  }
  table.computed = static_cast<int>(tokens.size());
}

BlockTable KvCache::fork(const BlockTable& table) {
  BlockTable copy = table;
  copy.blocks.resize(divide_up(table.computed, kBlockTokens));
  for (const BlockId block : copy.blocks) pool_.hold(block);
  return copy;
}

void KvCache::drop_last_block(BlockTable& table) {
  release_block(table.blocks.back());
  table.blocks.pop_back();
  table.computed = std::min(table.computed, table.capacity());
}

// Whoever holds a block holds its parent, and lets go from the end. So a block is always evicted
// before its parent, as the index requires.
void KvCache::release(BlockTable& table) {
  while (!table.blocks.empty()) drop_last_block(table);
}

void KvCache::evict_all() {
  while (pool_.cached() > 0) index_.erase(pool_.evict());
}

bool KvCache::must_copy(const BlockTable& table) const {
  return table.computed % kBlockTokens != 0 &&
         pool_.holders(table.blocks[table.computed / kBlockTokens]) > 1;
}

BlockId KvCache::take_block() {
  if (pool_.free() == 0) index_.erase(pool_.evict());
  return pool_.allocate();
}

void KvCache::release_block(BlockId block) {
  pool_.release(block, index_.contains(block));
  if (pool_.cached() > max_cached_) index_.erase(pool_.evict());
}

void KvCache::point_at(BlockTable& table, int index, BlockId block) {
  pool_.hold(block);
  if (index == std::ssize(table.blocks)) {
    table.blocks.push_back(block);
  } else {
    release_block(std::exchange(table.blocks[index], block));
  }
}

}  // namespace paceline
