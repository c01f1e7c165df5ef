#include "disk/block_store.h"

#include <algorithm>
#include <csignal>
#include <limits>
#include <utility>

#include "support/error.h"

namespace paceline::disk {
namespace {

constexpr std::size_t kMostUnwrittenBytes = std::size_t{256} << 20;
/// Other engines may fill the same folder, so it is listed again after this share of the limit.
constexpr std::uint64_t kStockDivisor = 32;

/// A write past `ulimit -f` then fails, where it would have ended the process.
void block_file_size_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

BlockStore::BlockStore(const std::filesystem::path& folder, std::uint64_t most_bytes, Log log)
    : files_(folder), most_bytes_(most_bytes), log_(std::move(log)) {
  take_stock();
  try {
    writer_ = std::thread(&BlockStore::serve_writes, this);
    reader_ = std::thread(&BlockStore::serve_reads, this);
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::device, "cannot start a thread for prefix_cache_dir: {}", error.what());
  }
}

BlockStore::~BlockStore() { stop(); }

void BlockStore::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (writer_.joinable()) writer_.join();
  if (reader_.joinable()) reader_.join();
}

bool BlockStore::has(const Digest& name) const {
  const std::lock_guard lock(mutex_);
  return ledger_.has(name);
}

bool BlockStore::refresh(const Digest& name, Rank rank) {
  const std::lock_guard lock(mutex_);
  if (const auto queued = unwritten_.find(name); queued != unwritten_.end()) {
    queued->second = std::max(queued->second, rank);
    return true;
  }
  if (ledger_.raise(name, rank)) {
    unsaved_ranks_[name] = rank;
    changed_.notify_all();
  }
  return ledger_.has(name);
}

bool BlockStore::is_behind() const {
  const std::lock_guard lock(mutex_);
  return unwritten_bytes_ >= kMostUnwrittenBytes;
}

void BlockStore::put(const Digest& name, Rank rank, Bytes bytes) {
  const std::size_t size = bytes.size();
  const std::lock_guard lock(mutex_);
  if (unwritten_.contains(name)) return;
  writes_.push_back({name, std::move(bytes)});
  unwritten_bytes_ += size;
  changed_.notify_all();
  unwritten_[name] = rank;
}

void BlockStore::start_reading(std::vector<Wanted> wanted) {
  const std::lock_guard lock(mutex_);
  if (reading_ != Reading::idle) return;
  wanted_ = std::move(wanted);
  reading_ = Reading::under_way;
  changed_.notify_all();
}

BlockStore::Blocks BlockStore::take_read() {
  const std::lock_guard lock(mutex_);
  if (reading_ == Reading::ended) reading_ = Reading::idle;
  return std::exchange(read_, {});
}

void BlockStore::wait_for_read(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return reading_ != Reading::under_way; });
}

void BlockStore::serve_reads() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || reading_ == Reading::under_way; });
    if (stopping_) return;
    Blocks blocks;
    lock.unlock();
    try {
      read_wanted(blocks);
    } catch (const std::exception&) {
      // Without memory for them, the rest are misses like any other.
    }
    lock.lock();
    for (const Wanted& block : wanted_) {
      if (!blocks.starts.contains(block.name)) ledger_.remove(block.name);
    }
    read_ = std::move(blocks);
    reading_ = Reading::ended;
    changed_.notify_all();
  }
}

// Nobody changes `wanted_` while a read is under way.
void BlockStore::read_wanted(Blocks& blocks) const {
  std::size_t total = 0;
  for (const auto& [name, size] : wanted_) {
    files_.announce(name);
    total += size;
  }
  blocks.memory = Pages(total, Pages::Size::huge);
  std::byte* next = blocks.memory.data();
  for (const auto& [name, size] : wanted_) {
    if (files_.read(name, {next, size})) {
      blocks.starts.emplace(name, next);
    } else {
      files_.remove(name);
    }
    next += size;
  }
}

void BlockStore::serve_writes() {
  block_file_size_signal();
  std::unique_lock lock(mutex_);
  while (true) {
    const auto has_work = [&] { return !writes_.empty() || !unsaved_ranks_.empty(); };
    changed_.wait(lock, [&] { return stopping_ || has_work(); });
    if (!has_work()) return;
    // A deque's elements stay where they are while others join it.
    Write* const block = writes_.empty() ? nullptr : &writes_.front();
    lock.unlock();
    try {
      save_ranks();
      if (block != nullptr) write(*block);
    } catch (const std::exception& error) {
      if (const Log log = std::exchange(log_, nullptr))
        log(fmt::format("warning: some prefixes are not kept on disk: {}", error.what()));
    }
    // The bytes are freed outside the lock.
    const std::size_t size = block == nullptr ? 0 : std::exchange(block->bytes, {}).size();
    lock.lock();
    if (block == nullptr) continue;
    unwritten_bytes_ -= size;
    unwritten_.erase(block->name);
    writes_.pop_front();
  }
}

void BlockStore::write(const Write& block) {
  const std::uint64_t size = BlockFiles::size_for(block.bytes.size());
  if (written_since_stock_ > most_bytes_ / kStockDivisor) take_stock();
  std::unique_lock lock(mutex_);
  const Rank rank = unwritten_[block.name];
  lock.unlock();
  if (!make_room(size, rank)) return;
  files_.write(block.name, rank, block.bytes);
  written_since_stock_ += size;

  lock.lock();
  ledger_.add({block.name, rank, size});
  const Rank latest = unwritten_.extract(block.name).mapped();
  if (ledger_.raise(block.name, latest)) unsaved_ranks_[block.name] = latest;
}

void BlockStore::save_ranks() {
  std::unique_lock lock(mutex_);
  const std::map<Digest, Rank> ranks = std::exchange(unsaved_ranks_, {});
  lock.unlock();
  for (const auto& [name, rank] : ranks) files_.set_rank(name, rank);
}

void BlockStore::take_stock() {
  written_since_stock_ = 0;
  Ledger found;
  for (const BlockFiles::Listed& block : files_.list()) found.add(block);
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, rank] : unsaved_ranks_) found.raise(name, rank);
    std::swap(ledger_, found);
  }
  make_room(0, std::numeric_limits<Rank>::max());
}

bool BlockStore::make_room(std::uint64_t size, Rank rank) {
  if (size > most_bytes_) return false;
  std::unique_lock lock(mutex_);
  const std::optional<std::vector<Digest>> victims = ledger_.shrink_to(most_bytes_ - size, rank);
  lock.unlock();
  if (!victims) return false;
  for (const Digest& name : *victims) files_.remove(name);
  return true;
}

}  // namespace paceline::disk
