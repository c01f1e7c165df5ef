#pragma once

#include <vector>

struct hwloc_topology;

namespace paceline {

/// Logical processors, by the system's numbers.
using Cpus = std::vector<int>;

/// Where each of `threads` may run; or nothing, if any processor is as good as another.
///
/// Slow cores are left out while the others are enough. NUMA nodes get threads in proportion to
/// their cores, with neighbours together. A thread may move within its node, since two programs
/// that pinned theirs would choose the same cores.
std::vector<Cpus> place_threads(hwloc_topology* machine, int threads);
/// On this machine, within this process's affinity.
std::vector<Cpus> place_threads(int threads);

/// Keeps the calling thread on some processors for as long as it lives. None means no change.
class Binding {
 public:
  explicit Binding(const Cpus& cpus);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding();

 private:
  Cpus before_;
};

}  // namespace paceline
