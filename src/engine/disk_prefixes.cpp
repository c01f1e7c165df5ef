#include "engine/disk_prefixes.h"

#include <algorithm>
#include <new>

namespace paceline {
namespace {

/// About how much one step copies in each direction: some tens of milliseconds.
constexpr std::size_t kStepBytes = std::size_t{64} << 20;
/// Arrivals and cancellations are heard after no longer than this.
constexpr std::chrono::milliseconds kLongestWait{5};

disk::Digest name_of_block(const Order& order, PrefixBlock place) {
  disk::Digest name = order.prefix_names[place.index];
  name.back() ^= place.group;
  return name;
}

// A block is of no use without the full group's before it. So a prompt ranks by when it came, and
// within it the ends go first. That also keeps the start of a prompt that outgrows the store.
disk::Rank rank_of_block(const Order& order, PrefixBlock place) {
  constexpr disk::Rank kTick = 100;  // Some file systems keep no finer times.
  return order.prefix_rank - kTick * (2 * place.index + (place.group > 0 ? 1 : 0));
}

bool is_worth_saving(const CacheGroup& group, const Landmarks& landmarks, int index) {
  if (group.is_state()) return landmarks.want_snapshot((index + 1) * kBlockTokens);
  return group.kind == CacheGroup::Kind::full || landmarks.need(group, index);
}

}  // namespace

void DiskPrefixes::before_plan() {
  read_ = store_.take_read();
  saved_bytes_ = 0;
}

void DiskPrefixes::after_plan(bool is_empty) {
  read_ = {};
  if (is_empty) store_.wait_for_read(kLongestWait);
}

bool DiskPrefixes::restore(Job& job, Track& prompt) {
  const Order& order = static_cast<Generation&>(job).order();
  if (order.prefix_names.empty()) return false;
  BlockTable& table = prompt.table;
  const std::span<const TokenId> tokens = prompt.reusable();
  const auto plan_with = [&](FunctionRef<bool(PrefixBlock)> outside) {
    cache_.adopt(table, tokens);
    return cache_.plan_restoration(table, tokens, outside, kStepBytes);
  };

  const Restoration now = plan_with(
      [&](PrefixBlock place) { return read_.starts.contains(name_of_block(order, place)); });
  if (!now.blocks.empty()) {
    cache_.restore(table, tokens, now, [&](PrefixBlock place, BlockId block) {
      const disk::Digest name = name_of_block(order, place);
      const std::byte* next = read_.starts.at(name);
      for (const std::span<std::byte> piece : model_.block_memory(place.group, block)) {
        std::copy_n(next, piece.size(), piece.data());
        next += piece.size();
      }
      store_.refresh(name, rank_of_block(order, place));
    });
  }

  const Restoration later =
      plan_with([&](PrefixBlock place) { return store_.has(name_of_block(order, place)); });
  // This prompt parts there from one of an earlier run, so a third is likely to.
  table.landmarks.add(later.parting);
  if (later.blocks.empty()) return false;
  std::vector<disk::BlockStore::Wanted> wanted;
  wanted.reserve(later.blocks.size());
  for (const PrefixBlock place : later.blocks) {
    wanted.push_back({name_of_block(order, place), cache_.layout()[place.group].block_bytes});
  }
  store_.start_reading(std::move(wanted));
  return true;
}

void DiskPrefixes::save(Generation& generation, const BlockTable& table) try {
  const Order& order = generation.order();
  const PrefixIndex& index = cache_.index();
  const int computed = table.computed / kBlockTokens;
  const int end = std::min(computed, static_cast<int>(order.prefix_names.size()));
  int& next = generation.saved_blocks;
  if (next >= end) return;
  std::vector<NodeId> chain = {table.prefix};  // From its end.
  while (std::ssize(chain) < computed - next) chain.push_back(index.parent(chain.back()));

  for (; next < end; ++next) {
    for (int group = 0; group < cache_.layout().size(); ++group) {
      if (!is_worth_saving(cache_.layout()[group], table.landmarks, next)) continue;
      const BlockId block = index.block(chain[computed - 1 - next], group);
      if (!save_block(order, {group, next}, block)) return;
    }
  }
} catch (const std::bad_alloc&) {
  return;  // The request can do without.
}

bool DiskPrefixes::save_block(const Order& order, PrefixBlock place, BlockId block) {
  const disk::Digest name = name_of_block(order, place);
  const disk::Rank rank = rank_of_block(order, place);
  if (store_.refresh(name, rank) || block == kNoBlock) return true;
  // A window or a snapshot may be gone by the next step, and without it the rest serves nothing.
  if ((place.group == 0 && saved_bytes_ >= kStepBytes) || store_.is_behind()) return false;
  const std::size_t size = cache_.layout()[place.group].block_bytes;
  disk::Bytes bytes;
  bytes.reserve(size);
  for (const std::span<std::byte> piece : model_.block_memory(place.group, block)) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
  bytes.resize(size);  // A full group without layers has a size all the same.
  store_.put(name, rank, std::move(bytes));
  if (place.group == 0) saved_bytes_ += size;
  return true;
}

}  // namespace paceline
