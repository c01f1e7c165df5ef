#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/cache_layout.h"
#include "cache/tenants.h"
#include "paceline/types.h"

namespace paceline {

/// Stands for a prefix of whole blocks of tokens.
using NodeId = std::int32_t;
inline constexpr NodeId kEmptyPrefix = -1;
inline constexpr NodeId kNoNode = -2;

/// All that the computation of a prefix depends on.
struct PrefixKey {
  Tenant tenant = 0;
  NodeId parent = kEmptyPrefix;
  std::array<TokenId, kBlockTokens> tokens{};

  bool operator==(const PrefixKey&) const = default;
  std::uint64_t hash() const;
};

inline int full_blocks(std::span<const TokenId> tokens) {
  return static_cast<int>(tokens.size() / kBlockTokens);
}

/// Of the `index`-th block of `tokens`.
PrefixKey key_after(Tenant tenant, NodeId parent, std::span<const TokenId> tokens, int index);

/// The tree of prefixes. In each group a node may have the block of its last tokens, or the state
/// after them. A hit is confirmed by the whole key, never by its hash.
///
/// A node lives while it has a block, a child or a holder. So blocks may go in any order.
class PrefixIndex {
 public:
  /// Returns kNoNode if there is none.
  NodeId find(const PrefixKey& key) const;
  /// Makes the node if there is none. The caller holds it.
  NodeId hold(const PrefixKey& key);
  void hold(NodeId node);
  void release(NodeId node);
  NodeId parent(NodeId node) const { return nodes_[node].key->parent; }
  int size() const { return static_cast<int>(ids_.size()); }

  /// Returns kNoBlock if the node has none in that group.
  BlockId block(NodeId node, int group) const { return nodes_[node].blocks[group]; }
  bool contains(int group, BlockId block) const;
  void attach(NodeId node, int group, BlockId block);
  void detach(int group, BlockId block);

 private:
  struct Hash {
    std::size_t operator()(const PrefixKey& key) const { return key.hash(); }
  };
  struct Node {
    const PrefixKey* key = nullptr;  ///< In `ids_`.
    int uses = 0;
    std::array<BlockId, kMaxCacheGroups> blocks{};
  };

  std::unordered_map<PrefixKey, NodeId, Hash> ids_;
  std::vector<Node> nodes_;
  std::vector<NodeId> unused_;
  std::array<std::vector<NodeId>, kMaxCacheGroups> owners_;  ///< By block.
};

}  // namespace paceline
