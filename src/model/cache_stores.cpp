#include "model/cache_stores.h"

#include <algorithm>

namespace paceline {
namespace {

/// A full group without layers still has its blocks counted, which takes memory on the host.
constexpr std::size_t kBookkeepingBytes = 4096;

/// Adds a group for the window if there is none. A layer that gets none keeps all its blocks.
int group_for(std::vector<CacheGroup>& groups, int window) {
  const auto found = std::ranges::find(groups, window, &CacheGroup::window);
  if (found != groups.end()) return static_cast<int>(found - groups.begin());
  if (groups.size() == kMaxCacheGroups - 1) return 0;  // The last is for states.
  groups.push_back({.kind = CacheGroup::Kind::window, .block_bytes = 0, .window = window});
  return static_cast<int>(groups.size()) - 1;
}

}  // namespace

CachePlan::CachePlan(const Backend& backend, const Architecture& architecture, int context,
                     const CacheOptions& options)
    : groups{{.block_bytes = options.feature_bytes}}, state{architecture.states, 1} {
  const bool flat = options.flat || !backend.has(Feature::cache_groups);
  for (const KvSpec& spec : architecture.keys_and_values) {
    const int window = spec.window < context ? spec.window : 0;
    const int group = flat ? 0 : group_for(groups, window);
    auto store = std::ranges::find_if(stores, [&](const Store& one) {
      return one.group == group && one.shape.heads == spec.heads &&
             one.shape.head_size == spec.head_size;
    });
    if (store == stores.end()) {
      store = stores.insert(store, {group, {options.kv_type, 0, spec.heads, spec.head_size, 1}});
    }
    places.push_back({static_cast<int>(store - stores.begin()), store->shape.layers++, window});
  }
  for (const auto& [group, shape] : stores) groups[group].block_bytes += backend.kv_bytes(shape);
  if (groups[0].block_bytes == 0) groups[0].block_bytes = kBookkeepingBytes;
  if (!state.parts.empty()) groups.push_back({CacheGroup::Kind::state, backend.state_bytes(state)});
}

CacheStores::CacheStores(Backend& backend, const CachePlan& plan, const ModelLimits& limits)
    : backend_(backend), layout_(limits.pool_blocks, plan.groups) {
  // Each group has addresses for the whole budget, and the bookkeeping keeps their sum within it.
  for (auto [group, shape] : plan.stores) {
    shape.blocks = layout_.capacity(group) + limits.scratch_blocks();
    stores_.push_back({group, backend.make_kv_store(shape)});
  }
  for (const auto& [store, layer, window] : plan.places) {
    layers_.push_back({{stores_[store].memory.get(), layer, stores_[store].group}, window});
  }
  if (plan.state.parts.empty()) return;
  states_ = backend.make_state_store({plan.state.parts, layout_.capacity(layout_.size() - 1)});
}

std::vector<std::span<std::byte>> CacheStores::memory(int group, BlockId block) {
  if (layout_[group].is_state()) return {backend_.state_memory(*states_, block)};
  std::vector<std::span<std::byte>> pieces;
  for (const Store& store : stores_) {
    if (store.group == group) pieces.push_back(backend_.kv_memory(*store.memory, block));
  }
  return pieces;
}

void CacheStores::edit(int group, const CacheEdits& edits) {
  if (layout_[group].is_state()) return backend_.edit_states(*states_, edits);
  for (const Store& store : stores_) {
    if (store.group != group) continue;
    backend_.copy_kv(*store.memory, edits.copies);
    for (const BlockId block : edits.discards) backend_.discard_kv(*store.memory, block);
  }
}

}  // namespace paceline
