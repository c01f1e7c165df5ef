#pragma once

#include <algorithm>
#include <vector>

#include "base/cache_layout.h"
#include "cache/prefix_index.h"

namespace paceline {

/// The positions in a sequence from which others are likely to go on: the end of a system prompt,
/// of what two prompts share, or of a chat's turn.
///
/// The full group can serve any prefix. The others can serve only those that they were told to
/// remember: a window group keeps the window before a landmark, and a state group a snapshot.
class Landmarks {
 public:
  /// Takes the last boundary of a block at or before `position`.
  void add(int position) {
    const int boundary = position / kBlockTokens * kBlockTokens;
    const auto place = std::ranges::lower_bound(positions_, boundary);
    if (boundary > 0 && (place == positions_.end() || *place != boundary)) {
      positions_.insert(place, boundary);
    }
  }

  /// Whether the block at `index` lies in the window of the token at some landmark.
  bool need(const CacheGroup& group, int index) const {
    const auto next = std::ranges::upper_bound(positions_, index * kBlockTokens);
    return next != positions_.end() && group.first_block(*next) <= index;
  }

  /// A snapshot is dear, so of two landmarks that are a block apart only the first gets one.
  bool want_snapshot(int position) const {
    return std::ranges::binary_search(positions_, position) &&
           !std::ranges::binary_search(positions_, position - kBlockTokens);
  }

  /// The first position after `begin` that wants a snapshot, or `end` if none comes before that.
  int next_snapshot(int begin, int end) const {
    for (const int position : positions_) {
      if (position > begin && position < end && want_snapshot(position)) return position;
    }
    return end;
  }

 private:
  std::vector<int> positions_;
};

/// Where one sequence's past is. Only a KvCache changes it, but for its landmarks.
struct BlockTable {
  Tenant tenant = 0;
  GroupBlocks blocks;
  int computed = 0;              ///< Leading tokens that the blocks hold.
  NodeId prefix = kEmptyPrefix;  ///< Of the whole blocks among those.
  Landmarks landmarks;

  int capacity() const { return static_cast<int>(blocks[0].size()) * kBlockTokens; }
  bool empty() const { return blocks[0].empty(); }
};

}  // namespace paceline
