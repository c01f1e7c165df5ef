#include "draft/draft_pool.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace paceline {
namespace {

constexpr std::size_t kStatesOfATable = 2;
// The most that is kept for prefixes that no sequence holds.
constexpr std::size_t kMostCachedBlocks = 1024;
constexpr std::size_t kMostCachedBytes = std::size_t{256} << 20;

int missing_blocks(const DraftPool::Table& table, int length) {
  return divide_up(length, kBlockTokens) - static_cast<int>(table.blocks.size());
}

}  // namespace

DraftPool::DraftPool(const ModelLimits& limits, const CacheLayout& layout)
    : pool_(layout.capacity(0)),
      states_(layout.capacity(layout.size() - 1)),
      block_bytes_(layout.block_bytes()),
      state_bytes_(layout.is_flat() ? 0 : layout[1].block_bytes),
      budget_(layout.budget()),
      rows_(limits.rows),
      context_(limits.context) {}

void DraftPool::share(Table& table, Tenant tenant, std::span<const TokenId> tokens) {
  if (has_states()) return;
  for (; table.shared < full_blocks(tokens.first(tokens.size() - 1)); ++table.shared) {
    const PrefixKey key = key_after(tenant, table.prefix, tokens, table.shared);
    const NodeId known = index_.find(key);
    const BlockId theirs = known == kNoNode ? kNoBlock : index_.block(known, 0);
    const int end = (table.shared + 1) * kBlockTokens;
    if (theirs == kNoBlock && table.computed < end) return;

    index_.release(std::exchange(table.prefix, index_.hold(key)));
    if (theirs == kNoBlock) {
      index_.attach(table.prefix, 0, table.blocks[table.shared]);
      pool_.set_kept(table.blocks[table.shared], true);
      continue;
    }
    pool_.hold(theirs);
    if (table.shared == std::ssize(table.blocks)) {
      table.blocks.push_back(theirs);
    } else {
      pool_.release(std::exchange(table.blocks[table.shared], theirs));
    }
    table.computed = std::max(table.computed, end);
  }
}

bool DraftPool::fits(const Table& table, int length) const {
  const std::size_t blocks = pool_.held() + std::max(missing_blocks(table, length), 0);
  const std::size_t states = states_.held() + kStatesOfATable - table.states.size();
  return length <= context_ && blocks * block_bytes_ + states * state_bytes_ <= budget_;
}

bool DraftPool::reserve(Table& table, int length) {
  if (!fits(table, length)) return false;
  while (missing_blocks(table, length) > 0) {
    if (pool_.free() == 0) evict();
    table.blocks.push_back(pool_.allocate());
  }
  while (has_states() && table.states.size() < kStatesOfATable)
    table.states.push_back(states_.allocate());
  return true;
}

bool DraftPool::catch_up(Table& table, int length, int sharers,
                         FunctionRef<void(int end)> compute) {
  if (!reserve(table, length)) return false;
  while (length - table.computed > rows_ / sharers) {
    compute(std::min(length - 1, table.computed + rows_));
  }
  return true;
}

void DraftPool::release(Table& table) {
  // The last blocks are the least likely to be asked for again, and so are evicted first.
  std::ranges::reverse(table.blocks);
  for (const BlockId block : table.blocks) pool_.release(block);
  for (const BlockId state : table.states) states_.release(state);
  index_.release(table.prefix);
  table = {};
  const std::size_t most = std::min(kMostCachedBlocks, kMostCachedBytes / block_bytes_);
  while (std::cmp_greater(pool_.cached(), most)) evict();
}

void DraftPool::evict() { index_.detach(0, pool_.evict()); }

}  // namespace paceline
