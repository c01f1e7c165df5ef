#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "base/system.h"
#include "disk/ledger.h"

namespace paceline::disk {

/// Named blocks of bytes in a folder of bounded size. One thread of its own writes, and another
/// reads, so after the constructor no method waits for the disk unless it says so.
class BlockStore {
 public:
  using Log = std::function<void(std::string_view line)>;
  struct Blocks {
    Pages memory;  ///< In small pages, the faults would cost more than the reading.
    std::map<Digest, const std::byte*> starts;
  };
  struct Wanted {
    Digest name;
    std::size_t size;
  };

  /// Throws if the folder cannot be used. Later troubles only cost hits, and the first is logged.
  BlockStore(const std::filesystem::path& folder, std::uint64_t most_bytes, Log log);
  BlockStore(const BlockStore&) = delete;
  BlockStore& operator=(const BlockStore&) = delete;
  /// Waits for the writes that are queued.
  ~BlockStore();

  bool has(const Digest& name) const;
  /// Raises a block's rank. Returns whether it is there, or on its way.
  bool refresh(const Digest& name, Rank rank);
  /// Whether so much waits to be written that `put` should not be called.
  bool is_behind() const;
  /// To make room, it may remove blocks of a lower rank. If those are too few, this one is dropped.
  void put(const Digest& name, Rank rank, Bytes bytes);

  /// Does nothing until the last read has been taken.
  void start_reading(std::vector<Wanted> wanted);
  /// The blocks of a read that has ended. Those that were damaged are left out, and removed.
  Blocks take_read();
  /// Returns at once unless a read is under way.
  void wait_for_read(std::chrono::milliseconds timeout);

 private:
  struct Write {
    Digest name;
    Bytes bytes;
  };
  enum class Reading { idle, under_way, ended };

  void serve_writes();
  void serve_reads();
  void read_wanted(Blocks& blocks) const;
  void write(const Write& block);
  void save_ranks();
  void take_stock();
  bool make_room(std::uint64_t size, Rank rank);
  void stop();

  const BlockFiles files_;
  const std::uint64_t most_bytes_;
  // The writer's own.
  Log log_;
  std::uint64_t written_since_stock_ = 0;

  mutable std::mutex mutex_;  ///< For all below. It is never held while the disk is used.
  std::condition_variable changed_;
  Ledger ledger_;
  std::map<Digest, Rank> unsaved_ranks_;
  std::deque<Write> writes_;
  std::map<Digest, Rank> unwritten_;  ///< The ranks of those.
  std::size_t unwritten_bytes_ = 0;
  Reading reading_ = Reading::idle;
  std::vector<Wanted> wanted_;
  Blocks read_;
  bool stopping_ = false;

  std::thread writer_;
  std::thread reader_;
};

}  // namespace paceline::disk
