#include "disk/ledger.h"

namespace paceline::disk {

// `order_` grows first, so that a failed allocation leaves no entry that it lacks.

void Ledger::add(const BlockFiles::Listed& block) {
  remove(block.name);
  order_.emplace(block.rank, block.name);
  entries_.emplace(block.name, block);
  size_ += block.size;
}

void Ledger::remove(const Digest& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  size_ -= found->second.size;
  order_.erase({found->second.rank, name});
  entries_.erase(found);
}

bool Ledger::raise(const Digest& name, Rank rank) {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.rank >= rank) return false;
  order_.emplace(rank, name);
  order_.erase({std::exchange(found->second.rank, rank), name});
  return true;
}

std::optional<std::vector<Digest>> Ledger::shrink_to(std::uint64_t size, Rank rank) {
  std::vector<Digest> names;
  std::uint64_t left = size_;
  for (auto lowest = order_.begin(); left > size; ++lowest) {
    if (lowest == order_.end() || lowest->first >= rank) return std::nullopt;
    const auto entry = entries_.find(lowest->second);
    if (entry == entries_.end()) continue;
    names.push_back(entry->first);
    left -= entry->second.size;
  }
  for (const Digest& name : names) remove(name);
  return names;
}

}  // namespace paceline::disk
