#pragma once

#include <memory>
#include <vector>

#include "model/architecture.h"
#include "model/model.h"

namespace paceline {

struct CacheOptions {
  KvType kv_type = KvType::f16;
  /// Keeps the layers with a window in the full group, for a user who cannot let one slide.
  bool flat = false;
  std::size_t feature_bytes = 0;  ///< What is stored beside each block of the full group.
};

/// Sorts what a model's layers cache into groups, and within a group into stores of one shape.
struct CachePlan {
  CachePlan(const Backend& backend, const Architecture& architecture, int context,
            const CacheOptions& options);

  /// What kBlockTokens tokens take in every layer.
  std::size_t block_bytes() const { return CacheLayout(1, groups).block_bytes(); }
  std::size_t state_bytes() const {
    return groups.back().is_state() ? groups.back().block_bytes : 0;
  }

  struct Store {
    int group;
    KvShape shape;  ///< Of one block.
  };
  struct Place {
    int store;
    int layer;
    int window;  ///< 0 if it is no shorter than the context.
  };

  std::vector<CacheGroup> groups;
  std::vector<Store> stores;
  std::vector<Place> places;  ///< By KvId.
  StateShape state;           ///< Of one block. If it has parts, its group is the last.
};

struct CachedLayer {
  KvLayer kv;
  int window;
};

/// The memory behind a cache's blocks.
class CacheStores {
 public:
  CacheStores(Backend& backend, const CachePlan& plan, const ModelLimits& limits);

  const CacheLayout& layout() const { return layout_; }
  const CachedLayer& operator[](KvId id) const { return layers_[id.index]; }
  StatePlace operator[](StateId id) const { return {states_.get(), id.index, layout_.size() - 1}; }
  /// Makes all but the replays, which take the layers.
  void edit(int group, const CacheEdits& edits);
  /// A block's part in each of its group's stores.
  std::vector<std::span<std::byte>> memory(int group, BlockId block);

 private:
  struct Store {
    int group;
    std::unique_ptr<KvStore> memory;
  };

  Backend& backend_;
  CacheLayout layout_;
  std::vector<Store> stores_;
  std::vector<CachedLayer> layers_;
  std::unique_ptr<StateStore> states_;
};

}  // namespace paceline
