#include "base/system.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "error_message.h"
#include "scratch_folder.h"

namespace paceline {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

cpu_set_t affinity() {
  cpu_set_t mask;
  ::sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

int allowed_cpu_count() {
  const cpu_set_t mask = affinity();
  return CPU_COUNT(&mask);
}

TEST(ThreadCount, IsTheAffinityWithoutOtherLimits) {
  const ScratchFolder root;
  root.write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(default_thread_count(root.path()), allowed_cpu_count());

  const cpu_set_t original = affinity();
  cpu_set_t one{};
  CPU_SET(::sched_getcpu(), &one);
  ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_thread_count(root.path()), 1);
  ::sched_setaffinity(0, sizeof original, &original);
}

TEST(ThreadCount, TakesWholeCpusOfTheQuotaAndAtLeastOne) {
  const ScratchFolder root;
  for (const auto& [quota, threads] : {std::pair{"250000", 2}, {"190000", 1}, {"5000", 1}}) {
    root.write("sys/fs/cgroup/cpu.max", std::string(quota) + " 100000\n");
    EXPECT_EQ(default_thread_count(root.path()), std::min(threads, allowed_cpu_count())) << quota;
  }
}

TEST(ThreadCount, ObeysAnAncestorsQuota) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/jobs/cpu.max", "100000 100000\n");
  EXPECT_EQ(default_thread_count(root.path()), 1);
}

TEST(ThreadCount, ReadsVersionOneInsideAContainer) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(default_thread_count(root.path()), allowed_cpu_count());
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(default_thread_count(root.path()), 1);
}

TEST(ThreadCount, CountsSiblingsOfOneCoreOnce) {
  const ScratchFolder root;
  const cpu_set_t mask = affinity();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    root.write(
        "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        "0-1023\n");
  }
  EXPECT_EQ(default_thread_count(root.path()), 1);
}

TEST(AvailableMemory, IsTheLeastOfTheSystemAndTheGroupLessItsCache) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 8192 kB\nMemFree: 1024 kB\nMemAvailable: 4096 kB\n");
  root.write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()), 4 * kMiB);

  root.write("sys/fs/cgroup/memory.max", "1000000\n");
  root.write("sys/fs/cgroup/memory.current", "900000\n");
  root.write("sys/fs/cgroup/memory.stat",
             "anon 400000\ninactive_file 300000\nactive_file 200000\n");
  EXPECT_EQ(available_memory(root.path()), 600000U);

  root.write("sys/fs/cgroup/memory.current", "2000000\n");
  EXPECT_EQ(available_memory(root.path()), 0U);
}

TEST(AvailableMemory, StaysWithinTheLeastOfHighAndMax) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable: 4096 kB\n");
  root.write("sys/fs/cgroup/memory.current", "100\n");
  for (const auto& [high, max] :
       {std::pair("700", "max"), {"700", "900"}, {"900", "700"}, {"max", "700"}}) {
    root.write("sys/fs/cgroup/memory.high", high);
    root.write("sys/fs/cgroup/memory.max", max);
    EXPECT_EQ(available_memory(root.path()), 600U) << high << ' ' << max;
  }
}

TEST(AvailableAddresses, AreWhatIsLeftUnderTheSoftLimits) {
  const ScratchFolder root;
  root.write("proc/self/status", "VmSize: 3 kB\nVmData: 1 kB\n");
  const auto under = [&](const std::string& data, const std::string& addresses) {
    root.write("proc/self/limits", "Max data size " + data +
                                       " unlimited bytes\nMax address space " + addresses +
                                       " unlimited bytes\n");
    return available_addresses(root.path());
  };
  EXPECT_GT(under("unlimited", "unlimited"), std::size_t{1} << 60);
  EXPECT_EQ(under("unlimited", "8192"), 5120U);
  EXPECT_EQ(under("4096", "8192"), 3072U);
  EXPECT_EQ(under("unlimited", "100"), 0U);
}

TEST(AvailableMemory, ReadsVersionOne) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable: 4096 kB\n");
  root.write("proc/self/cgroup", "7:memory:/job\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000000\n");
  root.write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "500000\n");
  root.write("sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 100000\n");
  EXPECT_EQ(available_memory(root.path()), 600000U);
}

TEST(Pages, AreZeroedAlignedAndWritableToTheEnd) {
  for (const std::size_t bytes : {std::size_t{1}, 2 * kMiB, 2 * kMiB + 1}) {
    Pages first(bytes, Pages::Size::huge);
    Pages pages;
    pages = std::move(first);
    ASSERT_EQ(pages.size(), bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pages.data()) % (2 * kMiB), 0U);
    EXPECT_EQ(pages.data()[bytes - 1], std::byte{0});
    pages.data()[bytes - 1] = std::byte{1};
  }
}

TEST(Pages, CostNothingUntilTouched) {
  const Pages pages(64 * kMiB, Pages::Size::small);
  pages.data()[0] = std::byte{1};
  std::vector<unsigned char> resident(pages.size() / 4096);
  ASSERT_EQ(::mincore(pages.data(), pages.size(), resident.data()), 0);
  EXPECT_EQ(std::ranges::count_if(resident, [](int flags) { return (flags & 1) != 0; }), 1);
}

TEST(Pages, RefuseAnImpossibleSize) {
  for (const std::size_t bytes : {std::size_t{1} << 60, std::numeric_limits<std::size_t>::max()}) {
    EXPECT_THAT(error_message(ErrorKind::device, [&] { const Pages p(bytes, Pages::Size::huge); }),
                ::testing::HasSubstr(std::to_string(bytes)));
  }
}

}  // namespace
}  // namespace paceline
