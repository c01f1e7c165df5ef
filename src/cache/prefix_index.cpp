#include "cache/prefix_index.h"

#include <utility>

#include "base/vectors.h"

namespace paceline {

std::uint64_t PrefixKey::hash() const {
  std::uint64_t state = 0;
  const auto absorb = [&](std::uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
    state ^= state >> 32;
  };
  absorb(tenant);
  absorb(static_cast<std::uint64_t>(parent));
  for (int i = 0; i < kBlockTokens; i += 2) {
    absorb(static_cast<std::uint64_t>(tokens[i]) << 32 | static_cast<std::uint32_t>(tokens[i + 1]));
  }
  return state;
}

PrefixKey key_after(Tenant tenant, NodeId parent, std::span<const TokenId> tokens, int index) {
  PrefixKey key{.tenant = tenant, .parent = parent};
  std::copy_n(tokens.begin() + std::ptrdiff_t{index} * kBlockTokens, kBlockTokens,
              key.tokens.begin());
  return key;
}

NodeId PrefixIndex::find(const PrefixKey& key) const {
  const auto found = ids_.find(key);
  return found == ids_.end() ? kNoNode : found->second;
}

NodeId PrefixIndex::hold(const PrefixKey& key) {
  if (unused_.empty()) {
    reserve_more(unused_, nodes_.size() + 1);  // So that a release cannot fail.
    nodes_.emplace_back();
    unused_.push_back(static_cast<NodeId>(nodes_.size() - 1));
  }
  const auto [entry, is_new] = ids_.try_emplace(key, unused_.back());
  Node& node = nodes_[entry->second];
  if (is_new) {
    unused_.pop_back();
    node.key = &entry->first;
    node.blocks.fill(kNoBlock);
    hold(key.parent);
  }
  ++node.uses;
  return entry->second;
}

void PrefixIndex::hold(NodeId node) {
  if (node != kEmptyPrefix) ++nodes_[node].uses;
}

void PrefixIndex::release(NodeId node) {
  while (node != kEmptyPrefix && --nodes_[node].uses == 0) {
    unused_.push_back(node);
    const auto entry = ids_.find(*nodes_[node].key);
    node = entry->first.parent;
    ids_.erase(entry);
  }
}

bool PrefixIndex::contains(int group, BlockId block) const {
  return std::cmp_less(block, owners_[group].size()) && owners_[group][block] != kNoNode;
}

void PrefixIndex::attach(NodeId node, int group, BlockId block) {
  std::vector<NodeId>& owners = owners_[group];
  if (std::cmp_greater_equal(block, owners.size())) owners.resize(block + 1, kNoNode);
  owners[block] = node;
  nodes_[node].blocks[group] = block;
  hold(node);
}

void PrefixIndex::detach(int group, BlockId block) {
  const NodeId node = std::exchange(owners_[group][block], kNoNode);
  nodes_[node].blocks[group] = kNoBlock;
  release(node);
}

}  // namespace paceline
