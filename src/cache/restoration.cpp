// The part of KvCache that takes in blocks which were computed elsewhere.

#include <algorithm>
#include <utility>

#include "cache/kv_cache.h"

namespace paceline {
namespace {

/// The earliest of a group's blocks that a table must gain, to go from block `first` to `end`.
int first_gained(const CacheGroup& group, int first, int end) {
  return group.is_state() ? end - 1 : std::max(first, group.first_block(end * kBlockTokens));
}

/// Holds nodes and blocks for a while, so that making room for one does not evict another.
class Pins {
 public:
  Pins(PrefixIndex& index, CacheMemory& memory, std::size_t nodes, std::size_t blocks)
      : index_(index), memory_(memory) {
    nodes_.reserve(nodes);
    blocks_.reserve(blocks);
  }
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;
  ~Pins() {
    for (const auto& [group, block] : blocks_) memory_.release(group, block, /*keep=*/true);
    for (const NodeId node : nodes_) index_.release(node);
  }

  std::span<const NodeId> nodes() const { return nodes_; }
  NodeId hold(const PrefixKey& key) { return nodes_.emplace_back(index_.hold(key)); }
  void hold(int group, BlockId block) {
    memory_.hold(group, block);
    blocks_.emplace_back(group, block);
  }
  BlockId take(int group) { return blocks_.emplace_back(group, memory_.take(group)).second; }

 private:
  PrefixIndex& index_;
  CacheMemory& memory_;
  std::vector<NodeId> nodes_;
  std::vector<std::pair<int, BlockId>> blocks_;
};

}  // namespace

Restoration KvCache::plan_restoration(const BlockTable& table, std::span<const TokenId> tokens,
                                      FunctionRef<bool(PrefixBlock)> outside,
                                      std::size_t enough) const {
  const int first = table.computed / kBlockTokens;
  std::vector<NodeId> chain;
  const auto inside = [&](int group, int index) {
    const NodeId node = chain[index - first];
    return node == kNoNode ? kNoBlock : index_.block(node, group);
  };
  Restoration plan;
  int end = first;
  std::size_t full_bytes = 0;                        // That nobody holds yet.
  std::array<int, kMaxCacheGroups> unbroken_from{};  // Where each group's last gap ends.
  for (int index = first; index < full_blocks(tokens); ++index) {
    const NodeId parent = chain.empty() ? table.prefix : chain.back();
    chain.push_back(
        parent == kNoNode ? kNoNode : index_.find(key_after(table.tenant, parent, tokens, index)));
    const BlockId full = inside(0, index);
    if (full == kNoBlock && !outside({0, index})) break;
    if (full == kNoBlock || memory_.holders(0, full) == 0) full_bytes += layout_[0].block_bytes;
    if (end > first && full_bytes > enough) {
      plan.parting = 0;
      break;
    }
    std::size_t bytes = full_bytes;
    bool serves = true;
    for (int group = 1; group < layout_.size(); ++group) {
      if (inside(group, index) == kNoBlock && !outside({group, index}))
        unbroken_from[group] = index + 1;
      const int from = first_gained(layout_[group], first, index + 1);
      serves &= unbroken_from[group] <= from;
      bytes += (index + 1 - from) * layout_[group].block_bytes;
    }
    if (serves && bytes <= available()) end = index + 1;
    plan.parting = serves ? 0 : (index + 1) * kBlockTokens;
  }

  plan.length = end * kBlockTokens;
  for (int group = 0; end > first && group < layout_.size(); ++group) {
    for (int index = first_gained(layout_[group], first, end); index < end; ++index) {
      if (inside(group, index) == kNoBlock) plan.blocks.push_back({group, index});
    }
  }
  return plan;
}

void KvCache::restore(BlockTable& table, std::span<const TokenId> tokens, const Restoration& plan,
                      FunctionRef<void(PrefixBlock, BlockId)> fill) {
  const int first = table.computed / kBlockTokens;
  const int end = plan.length / kBlockTokens;
  Pins pins(index_, memory_, end - first, std::size_t{1} * (end - first) * layout_.size());
  NodeId node = table.prefix;
  for (int index = first; index < end; ++index) {
    node = pins.hold(key_after(table.tenant, node, tokens, index));
  }
  for (int group = 0; group < layout_.size(); ++group) {
    for (int index = first_gained(layout_[group], first, end); index < end; ++index) {
      const BlockId block = index_.block(pins.nodes()[index - first], group);
      if (block != kNoBlock) pins.hold(group, block);
    }
  }
  for (const PrefixBlock& missing : plan.blocks) {
    const BlockId block = pins.take(missing.group);
    fill(missing, block);
    index_.attach(pins.nodes()[missing.index - first], missing.group, block);
  }
  take_over(table, pins.nodes());
}

}  // namespace paceline
