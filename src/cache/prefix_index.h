#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cache/block_pool.h"
#include "cache/tenants.h"

namespace paceline {

/// All that a full block's keys and values depend on.
struct PrefixKey {
  Tenant tenant = 0;
  BlockId parent = kNoBlock;  ///< The block before it, which stands for every earlier token.
  std::array<TokenId, kBlockTokens> tokens{};

  bool operator==(const PrefixKey&) const = default;
  std::uint64_t hash() const;
};

/// Finds full blocks by their contents. A hit is confirmed by the whole key, never by its hash.
/// A block must be erased before its parent is, or it would follow the parent's next contents.
class PrefixIndex {
 public:
  explicit PrefixIndex(int total_blocks);

  /// Returns kNoBlock if there is none.
  BlockId find(const PrefixKey& key) const;
  bool contains(BlockId block) const;
  void insert(BlockId block, const PrefixKey& key);
  void erase(BlockId block);

 private:
  struct Entry {
    PrefixKey key;
    BlockId next = kNoBlock;  ///< In the same bucket.
    bool present = false;
  };

  std::size_t bucket_of(const PrefixKey& key) const { return key.hash() & (buckets_.size() - 1); }

  std::vector<BlockId> buckets_;
  std::vector<Entry> entries_;  ///< By block.
};

}  // namespace paceline
