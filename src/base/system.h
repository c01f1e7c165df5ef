#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

// What Paceline asks of the operating system beyond POSIX.

namespace paceline {

/// The calling thread's affinity.
std::vector<int> allowed_cpus();

/// The least of the physical cores, the affinity mask and the cgroup's CPU quota; at least 1.
/// `root` is where /sys and /proc are looked for.
int default_thread_count(const std::filesystem::path& root = "/");

/// Bytes that this process can still take: what the system has available, within the cgroup limit.
std::size_t available_memory(const std::filesystem::path& root = "/");

/// Bytes that this process can still map, touched or not, under `ulimit -v` and `ulimit -d`.
std::size_t available_addresses(const std::filesystem::path& root = "/");

/// Whether this is an Arm processor with the sdot instruction.
bool has_arm_dot_product();
/// The same for smmla.
bool has_arm_matrix_product();

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Zeroed, page-aligned memory that costs nothing until it is touched.
class Pages {
 public:
  enum class Size { small, huge };

  Pages() = default;
  /// Huge pages speed up streaming, and are committed 2 MiB at a time.
  Pages(std::size_t bytes, Size size);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Gives back the whole pages in a range. What they held is lost.
  void discard(std::size_t offset, std::size_t bytes);

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace paceline
