#include "base/placement.h"

#include <algorithm>
#include <memory>

#include "base/system.h"

#ifdef __linux__
#include <hwloc.h>
#include <sched.h>
#endif

namespace paceline {

#ifdef __linux__
namespace {

using Cores = std::vector<hwloc_obj_t>;

Cores cores_of(hwloc_topology_t machine) {
  const int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
  Cores cores(hwloc_get_nbobjs_by_depth(machine, depth));
  for (unsigned i = 0; i < cores.size(); ++i) cores[i] = hwloc_get_obj_by_depth(machine, depth, i);
  return cores;
}

/// A kind with few cores may only be the ones that boost highest, which all would then fight over.
Cores fastest_cores(hwloc_topology_t machine, const Cores& all, int threads) {
  const auto kind_of = [&](hwloc_obj_t core) {
    return hwloc_cpukinds_get_by_cpuset(machine, core->cpuset, 0);
  };
  const std::size_t enough = std::max<std::size_t>(threads, all.size() / 4 + 1);
  for (int kind = hwloc_cpukinds_get_nr(machine, 0) - 1; kind > 0; --kind) {
    int efficiency = -1;
    hwloc_cpukinds_get_info(machine, kind, nullptr, &efficiency, nullptr, nullptr, 0);
    Cores fast = all;
    std::erase_if(fast, [&](hwloc_obj_t core) { return kind_of(core) < kind; });
    if (efficiency >= 0 && fast.size() >= enough) return fast;
  }
  return all;
}

void bind_to(const Cpus& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  ::sched_setaffinity(0, sizeof mask, &mask);  // If it fails, only speed is lost.
}

}  // namespace

std::vector<Cpus> place_threads(hwloc_topology* machine, int threads) {
  const Cores all = cores_of(machine);
  const Cores cores = fastest_cores(machine, all, threads);
  const auto node_of = [](hwloc_obj_t core) { return hwloc_bitmap_first(core->nodeset); };
  if (threads == 1 || cores.empty() ||
      (cores == all && node_of(all.front()) == node_of(all.back()))) {
    return {};
  }
  std::vector<Cpus> places(threads);
  for (std::size_t thread = 0; thread < places.size(); ++thread) {
    const int node = node_of(cores[thread * cores.size() / places.size()]);
    for (hwloc_obj_t core : cores) {
      for (int cpu = hwloc_bitmap_first(core->cpuset); cpu >= 0 && node_of(core) == node;
           cpu = hwloc_bitmap_next(core->cpuset, cpu)) {
        places[thread].push_back(cpu);
      }
    }
  }
  return places;
}

std::vector<Cpus> place_threads(int threads) {
  hwloc_topology_t made = nullptr;
  if (threads == 1 || hwloc_topology_init(&made) != 0) return {};
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> machine(made,
                                                                            hwloc_topology_destroy);
  hwloc_topology_set_flags(
      made, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  return hwloc_topology_load(made) == 0 ? place_threads(made, threads) : std::vector<Cpus>();
}

Binding::Binding(const Cpus& cpus) {
  if (cpus.empty()) return;
  before_ = allowed_cpus();
  bind_to(cpus);
}

Binding::~Binding() {
  if (!before_.empty()) bind_to(before_);
}
#else
std::vector<Cpus> place_threads(int /*threads*/) { return {}; }
Binding::Binding(const Cpus& /*cpus*/) {}
Binding::~Binding() = default;
#endif

}  // namespace paceline
