#pragma once

#include "disk/block_store.h"
#include "engine/generation.h"
#include "model/model.h"

namespace paceline {

/// Carries prompts' blocks between the cache and a store on disk. It runs on the engine's thread,
/// where it only copies memory: the store's own threads wait for the disk.
class DiskPrefixes final : public PrefixSource {
 public:
  DiskPrefixes(disk::BlockStore& store, KvCache& cache, Model& model)
      : store_(store), cache_(cache), model_(model) {}

  /// What has been read is on offer for one plan, to whichever jobs it serves.
  void before_plan();
  /// If the plan `is_empty`, waits a moment for the disk.
  void after_plan(bool is_empty);
  bool restore(Job& job, Track& prompt) override;

  /// Queues the blocks of a prompt that `table` has just committed. Those that the store or the
  /// step has no room for are left to a later step.
  void save(Generation& generation, const BlockTable& table);

 private:
  /// Returns false if it must be tried again.
  bool save_block(const Order& order, PrefixBlock place, BlockId block);

  disk::BlockStore& store_;
  KvCache& cache_;
  Model& model_;
  disk::BlockStore::Blocks read_;
  std::size_t saved_bytes_ = 0;  ///< In this step.
};

}  // namespace paceline
