#include "base/system.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/numbers.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

/// A kernel file's words. One that is absent has none.
std::vector<std::string> words_in(const fs::path& file) {
  std::vector<std::string> words;
  std::ifstream stream(file);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// Nothing for a missing word, and for "max" and -1, which is how the kernel says "no limit".
std::optional<std::int64_t> amount_at(const std::vector<std::string>& words, std::size_t index) {
  if (index >= words.size()) return std::nullopt;
  const std::string& word = words[index];
  std::int64_t amount = -1;
  std::from_chars(word.data(), word.data() + word.size(), amount);
  return amount < 0 ? std::nullopt : std::optional(amount);
}

std::optional<std::int64_t> amount_in(const fs::path& file, std::size_t index = 0) {
  return amount_at(words_in(file), index);
}

std::optional<std::int64_t> amount_after(const fs::path& file, std::string_view label) {
  const std::vector<std::string> words = words_in(file);
  return amount_at(words, std::find(words.begin(), words.end(), label) - words.begin() + 1);
}

/// The folders of this process's cgroup and of all its ancestors, whose limits bind it too.
///
/// A container often has its own group mounted as the top, while /proc still gives the host's path.
/// Then the deeper folders are absent, and the top one holds the limits.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  const fs::path mounts = root / "sys/fs/cgroup";
  std::vector<fs::path> folders = {mounts};
  std::ifstream memberships(root / "proc/self/cgroup");
  // A line is "id:controller,controller:/path". Version 2 lists no controllers.
  for (std::string line; std::getline(memberships, line);) {
    const std::size_t list_start = line.find(':') + 1;
    const std::size_t list_end = line.find(':', list_start);
    if (list_end == std::string::npos) continue;
    const std::string list = line.substr(list_start, list_end - list_start);
    const bool listed = ("," + list + ",").find("," + controller + ",") != std::string::npos;
    if (!list.empty() && !listed) continue;

    fs::path folder = listed ? mounts / controller : mounts;
    if (listed) folders.push_back(folder);
    for (const fs::path& part : fs::path(line.substr(list_end + 1)).relative_path()) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

/// Whole CPUs only: a thread that is throttled part of the time stalls the others at each barrier.
std::int64_t cpu_quota(const fs::path& group) {
  const bool version2 = path_exists(group / "cpu.max");
  const auto quota = amount_in(group / (version2 ? "cpu.max" : "cpu.cfs_quota_us"));
  const auto period =
      version2 ? amount_in(group / "cpu.max", 1) : amount_in(group / "cpu.cfs_period_us");
  return quota && period && *period > 0 ? *quota / *period : kUnlimited;
}

/// A group's usage includes cached files, which the kernel drops before it refuses memory.
std::int64_t memory_headroom(const fs::path& group) {
  const bool version2 = path_exists(group / "memory.max");
  // Past memory.high nothing is refused, but the group is slowed to a crawl.
  const std::int64_t limit = std::min(
      amount_in(group / (version2 ? "memory.max" : "memory.limit_in_bytes")).value_or(kUnlimited),
      amount_in(group / "memory.high").value_or(kUnlimited));
  if (limit == kUnlimited) return kUnlimited;
  std::int64_t used =
      amount_in(group / (version2 ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  for (const std::string list : {"active_file", "inactive_file"}) {
    used -= amount_after(group / "memory.stat", version2 ? list : "total_" + list).value_or(0);
  }
  return limit - std::clamp<std::int64_t>(used, 0, limit);
}

/// What is left under the soft limit called `name`, whose use /proc labels `usage`.
std::int64_t limit_headroom(const fs::path& root, std::initializer_list<std::string_view> name,
                            std::string_view usage) {
  const std::vector<std::string> words = words_in(root / "proc/self/limits");
  const auto found = std::search(words.begin(), words.end(), name.begin(), name.end());
  const auto limit = amount_at(words, found - words.begin() + name.size());
  if (!limit) return kUnlimited;
  const std::int64_t used = amount_after(root / "proc/self/status", usage).value_or(0) * 1024;
  return *limit - std::min(used, *limit);
}

/// Two hardware threads of one core share its arithmetic units, so they count once.
std::int64_t allowed_cores(const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : allowed_cpus()) {
    const std::vector<std::string> siblings = words_in(
        root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings.front());
  }
  return static_cast<std::int64_t>(cores.size());
}

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  const int count = static_cast<int>(std::thread::hardware_concurrency());
  for (int cpu = 0; cpu < count; ++cpu) cpus.push_back(cpu);
  return cpus;
}

int default_thread_count(const fs::path& root) {
  std::int64_t threads = allowed_cores(root);
  for (const fs::path& group : cgroup_folders(root, "cpu")) {
    threads = std::min(threads, cpu_quota(group));
  }
  return std::max(1, static_cast<int>(threads));
}

std::size_t available_memory(const fs::path& root) {
  const auto kibibytes = amount_after(root / "proc/meminfo", "MemAvailable:");
  // Where the system does not say, guess that half of the memory is free.
  std::int64_t bytes =
      kibibytes ? *kibibytes * 1024 : ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 2;
  for (const fs::path& group : cgroup_folders(root, "memory")) {
    bytes = std::min(bytes, memory_headroom(group));
  }
  return static_cast<std::size_t>(bytes);
}

std::size_t available_addresses(const fs::path& root) {
  return static_cast<std::size_t>(std::min(limit_headroom(root, {"address", "space"}, "VmSize:"),
                                           limit_headroom(root, {"data", "size"}, "VmData:")));
}

bool has_arm_dot_product() {
#if defined(__linux__) && defined(__aarch64__)
  return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  return true;
#else
  return false;
#endif
}

bool has_arm_matrix_product() {
#if defined(__linux__) && defined(__aarch64__)
  return (::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#elif defined(__ARM_FEATURE_MATMUL_INT8)
  return true;
#else
  return false;
#endif
}

Pages::Pages(std::size_t bytes, Size size) : size_(bytes) {
  if (bytes == 0) return;
  const std::size_t alignment = size == Size::huge ? kHugePageBytes : page_bytes();
  const std::size_t kept = round_up(bytes, page_bytes());
  const std::size_t reserved = kept + alignment - page_bytes();
  void* address = reserved < bytes ? MAP_FAILED
                                   : ::mmap(nullptr, reserved, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) fail(ErrorKind::device, "cannot reserve {} bytes of memory", bytes);

  // mmap aligns only to a page, so take more than is needed and give back both ends.
  auto* start = static_cast<std::byte*>(address);
  const auto start_address = reinterpret_cast<std::uintptr_t>(start);
  const std::size_t head = round_up(start_address, alignment) - start_address;
  data_ = start + head;
  if (head > 0) ::munmap(start, head);
  if (head + kept < reserved) ::munmap(data_ + kept, reserved - head - kept);
#ifdef __linux__
  // Small pages are asked for too: some systems would otherwise commit 2 MiB at a touch.
  ::madvise(data_, kept, size == Size::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  Pages taken(std::move(other));
  std::swap(data_, taken.data_);
  std::swap(size_, taken.size_);
  return *this;
}

void Pages::discard(std::size_t offset, std::size_t bytes) {
  const std::size_t first = round_up(offset, page_bytes());
  const std::size_t end = (offset + bytes) / page_bytes() * page_bytes();
  if (first < end) ::madvise(data_ + first, end - first, MADV_DONTNEED);
}

Pages::~Pages() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace paceline
