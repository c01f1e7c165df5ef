#include "backend/cpu/isa.h"

#include <fmt/format.h>

#include "base/system.h"
#include "support/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace paceline::cpu {
namespace {

struct IsaEntry {
  std::string_view name;
  bool (*present)();
  Kernels (*kernels)();
};

#ifdef __x86_64__
bool has_avx512() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

/// Not every compiler's __builtin_cpu_supports knows this one.
bool has_avx_vnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __builtin_cpu_supports("avx2") &&
         __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & bit_AVXVNNI) != 0;
}

bool has_avx512_vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

/// Linux lets a process use the tiles only once it has asked.
bool has_amx() {
  constexpr unsigned kTilesAndBytes = 3U << 24;
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  unsigned features = 0;
  unsigned unused = 0;
  return has_avx512_vnni() && __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kTilesAndBytes) == kTilesAndBytes &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

constexpr IsaEntry kIsas[] = {
#ifdef __x86_64__
    {"amx", has_amx, amx_kernels},
    {"avx512", has_avx512_vnni, avx512_kernels},
    {"avxvnni", has_avx_vnni, avxvnni_kernels},
    {"avx512bw", has_avx512, avx512bw_kernels},
    // Every processor with both of these also has F16C.
    {"avx2", [] { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); },
     avx2_kernels},
#elif defined(__aarch64__)
    {"i8mm", [] { return has_arm_dot_product() && has_arm_matrix_product(); }, i8mm_kernels},
    {"neon", has_arm_dot_product, neon_kernels},
#endif
    {"reference", [] { return true; }, reference_kernels},
};

}  // namespace

std::vector<std::string_view> present_isas() {
  std::vector<std::string_view> names;
  for (const IsaEntry& entry : kIsas) {
    if (entry.present()) names.push_back(entry.name);
  }
  return names;
}

Isa choose_isa(std::string_view name) {
  for (const IsaEntry& entry : kIsas) {
    if ((name.empty() || name == entry.name) && entry.present()) {
      return {entry.name, entry.kernels()};
    }
  }
  fail(ErrorKind::invalid_argument, "isa must be one of {} on this processor, not '{}'",
       fmt::join(present_isas(), ", "), name);
}

}  // namespace paceline::cpu
