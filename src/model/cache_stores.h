#pragma once

#include <memory>
#include <vector>

#include "model/architecture.h"
#include "model/model.h"

namespace paceline {

struct CacheOptions {
  KvType kv_type = KvType::f16;
  /// Keeps all layers in the full group, for a user who cannot handle others.
  bool flat = false;
  std::size_t feature_bytes = 0;  ///< What is stored beside each block of the full group.
};

/// Sorts what a model's layers cache into groups, and within a group into stores of one shape.
struct CachePlan {
  CachePlan(const Backend& backend, const Architecture& architecture, int context,
            const CacheOptions& options);

  /// What kBlockTokens tokens take in every layer.
  std::size_t block_bytes() const { return CacheLayout(1, groups).block_bytes(); }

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
  void edit(int group, const CacheEdits& edits);

 private:
  struct Store {
    int group;
    std::unique_ptr<KvStore> memory;
  };

  Backend& backend_;
  CacheLayout layout_;
  std::vector<Store> stores_;
  std::vector<CachedLayer> layers_;
};

}  // namespace paceline
