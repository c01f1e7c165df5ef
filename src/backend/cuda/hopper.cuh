#pragma once

#include <cstdint>

#include "backend/cuda/layout.h"

// The instructions that C++ has no words for: asynchronous copies, their barriers, and the tensor
// cores. NVIDIA's PTX manual describes each under the name used in its string.

namespace paceline::cuda {

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Swizzled tiles start on a whole group of lines. A launch asks for this much extra.
inline constexpr int kTileAlignment = kGroupLines * kLineBytes;

__device__ inline std::byte* aligned_shared_memory() {
  extern __shared__ std::byte dynamic_shared[];
  return dynamic_shared + (0U - shared_address(dynamic_shared)) % kTileAlignment;
}

/// A barrier in shared memory. A phase ends once all arrivals and all expected bytes have come.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void wait(int parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }
  __device__ std::uint32_t address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};

/// Lets the copy engine and the tensor cores see what this thread wrote to shared memory.
__device__ inline void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

enum class Eviction : std::uint64_t { normal = 0x1000000000000000, first = 0x12F0000000000000 };

__device__ inline void bulk_copy(std::byte* to, const std::byte* from, int bytes, Barrier& done,
                                 Eviction eviction = Eviction::normal) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(done.address()), "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// Starts to copy 16 bytes, or to write 16 zeros and read nothing.
__device__ inline void copy_chunk(std::byte* to, const std::byte* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

__device__ inline void wait_for_chunks() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// A lane's share of a 16 x 16 left factor. Lane 4g + t holds columns 2t and 2t + 1 of row g, then
/// of row g + 8, then the same from 8 columns further on.
struct Fragment {
  std::uint32_t pairs[4];
};

/// Reads four 8 x 8 matrices, whose lines the lanes name, as two right factors.
__device__ inline uint4 load_right_factors(const std::byte* line) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "r"(shared_address(line))
               : "memory");
  return r;
}

/// One warp adds a 16 x 8 product in bf16. Lane 4g + t holds columns 2t and 2t + 1 of row g, then
/// of row g + 8.
__device__ inline void warp_mma(float* sums, const Fragment& a, std::uint32_t b0,
                                std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

/// What the lines of a right factor in shared memory are.
enum class Lines { columns, rows };

// An asm statement must spell out every register.
// clang-format off
#define PACELINE_NAMES_32 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define PACELINE_NAMES_64 PACELINE_NAMES_32 \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, " \
    "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define PACELINE_NAMES_128 PACELINE_NAMES_64 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, " \
    "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, " \
    "%99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, " \
    "%114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define PACELINE_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define PACELINE_SUMS_16(i) \
    PACELINE_SUMS_4(i), PACELINE_SUMS_4(i + 4), PACELINE_SUMS_4(i + 8), PACELINE_SUMS_4(i + 12)
#define PACELINE_SUMS_32 PACELINE_SUMS_16(0), PACELINE_SUMS_16(16)
#define PACELINE_SUMS_64 PACELINE_SUMS_32, PACELINE_SUMS_16(32), PACELINE_SUMS_16(48)
#define PACELINE_SUMS_128 PACELINE_SUMS_64, \
    PACELINE_SUMS_16(64), PACELINE_SUMS_16(80), PACELINE_SUMS_16(96), PACELINE_SUMS_16(112)
#define PACELINE_WGMMA_OF(type, columns, count, inputs, adding, transposed)                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " adding ", 0;\n"                            \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type            \
               " {" PACELINE_NAMES_##count "}, " inputs ", add, 1, 1, " transposed "; }"        \
               : PACELINE_SUMS_##count                                                          \
               : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]),            \
                 "l"(descriptor), "r"(int{add}), "n"(int{kLines == Lines::rows}))
#define PACELINE_WGMMA(...)                                     \
  if constexpr (kBf16) PACELINE_WGMMA_OF("bf16", __VA_ARGS__); \
  else PACELINE_WGMMA_OF("f16", __VA_ARGS__)
// clang-format on

/// Four warps start a product of 64 rows and 64, 128 or 256 columns. Each has its own 16 rows of
/// the left factor, and its sums lie as if from a warp_mma for every 8 columns. The right factor
/// starts `offset` bytes into a swizzled tile.
template <bool kBf16, Lines kLines, int kSums>
__device__ void warpgroup_mma(float (&sums)[kSums], const Fragment& a, const std::byte* tile,
                              int offset, bool add) {
  constexpr std::uint64_t kGroupStride = kTileAlignment / 16;
  constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
  const std::uint32_t start = (shared_address(tile) / 16 & 0x3fff) + (kGroupStride << 16);
  const std::uint64_t descriptor = kSwizzle128 | kGroupStride << 32 | (start + offset / 16);
  if constexpr (kSums == 32) {
    PACELINE_WGMMA(64, 32, "{%32, %33, %34, %35}, %36", "%37", "%38");
  } else if constexpr (kSums == 64) {
    PACELINE_WGMMA(128, 64, "{%64, %65, %66, %67}, %68", "%69", "%70");
  } else {
    PACELINE_WGMMA(256, 128, "{%128, %129, %130, %131}, %132", "%133", "%134");
  }
}

/// Keeps the compiler from moving other uses of registers that the tensor cores work on past here.
template <int kSums>
__device__ void pin(float (&sums)[kSums]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum));
}

/// Runs `start`, which calls warpgroup_mma with `factors`, as one group of products.
template <int kFragments, class Start>
__device__ void start_products(Fragment (&factors)[kFragments], Start start) {
#pragma unroll
  for (Fragment& factor : factors) {
#pragma unroll
    for (std::uint32_t& pair : factor.pairs) asm volatile("" : "+r"(pair));
  }
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ inline void finish_all_but_last_products() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

template <int kSums>
__device__ void finish_products(float (&sums)[kSums]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

}  // namespace paceline::cuda
