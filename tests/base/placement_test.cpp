#include "base/placement.h"

#include <gmock/gmock.h>
#include <hwloc.h>

#include <numeric>

#include "base/system.h"

namespace paceline {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// A machine that hwloc makes up from a description.
class MadeUpMachine {
 public:
  explicit MadeUpMachine(const char* description) {
    hwloc_topology_init(&machine_);
    EXPECT_EQ(hwloc_topology_set_synthetic(machine_, description), 0);
    EXPECT_EQ(hwloc_topology_load(machine_), 0);
  }
  MadeUpMachine(const MadeUpMachine&) = delete;
  MadeUpMachine& operator=(const MadeUpMachine&) = delete;
  ~MadeUpMachine() {
    hwloc_bitmap_free(set_);
    hwloc_topology_destroy(machine_);
  }

  void add_kind(const char* cpus, int efficiency) {
    hwloc_bitmap_list_sscanf(set_, cpus);
    EXPECT_EQ(hwloc_cpukinds_register(machine_, set_, efficiency, 0, nullptr, 0), 0);
  }
  void allow_only(const char* cpus) {
    hwloc_bitmap_list_sscanf(set_, cpus);
    EXPECT_EQ(hwloc_topology_restrict(machine_, set_, 0), 0);
  }
  std::vector<Cpus> place(int threads) const { return place_threads(machine_, threads); }

 private:
  hwloc_topology_t machine_ = nullptr;
  hwloc_bitmap_t set_ = hwloc_bitmap_alloc();
};

Cpus from_to(int first, int last) {
  Cpus cpus(last + 1 - first);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

TEST(Placement, LeavesAnEvenMachineToTheSystem) {
  EXPECT_THAT(MadeUpMachine("core:32 pu:2").place(8), IsEmpty());
}

TEST(Placement, GivesEachNodeNeighboursInProportionToItsCores) {
  MadeUpMachine machine("numa:2 core:4 pu:2");
  const Cpus first = from_to(0, 7);
  EXPECT_THAT(machine.place(4), ElementsAre(first, first, from_to(8, 15), from_to(8, 15)));
  machine.allow_only("0-11");
  EXPECT_THAT(machine.place(3), ElementsAre(first, first, from_to(8, 11)));
  machine.allow_only("0-7");
  EXPECT_THAT(machine.place(3), IsEmpty());
}

TEST(Placement, LeavesSlowCoresOutWhileTheOthersAreEnough) {
  MadeUpMachine machine("core:16 pu:1");
  machine.add_kind("0-1", 2);
  machine.add_kind("2-7", 1);
  machine.add_kind("8-15", 0);
  for (const int threads : {2, 8}) {
    EXPECT_THAT(machine.place(threads),
                testing::AllOf(testing::SizeIs(threads), Each(from_to(0, 7))));
  }
  EXPECT_THAT(machine.place(9), IsEmpty());
}

TEST(Placement, ABindingLastsAsLongAsItLives) {
  const Cpus all = allowed_cpus();
  {
    const Binding binding({all.back()});
    EXPECT_THAT(allowed_cpus(), ElementsAre(all.back()));
  }
  EXPECT_EQ(allowed_cpus(), all);
}

}  // namespace
}  // namespace paceline
