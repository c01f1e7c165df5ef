#include <cublas_v2.h>

#include <random>

#include "backend/cuda/memory.h"
#include "backend/cuda/status.h"
#include "base/half.h"
#include "measure.h"
#include "support/error.h"

namespace paceline::bench {
namespace {

constexpr int kRepeats = 10;

/// Zeros would run faster than real data does.
cuda::Buffer random_bf16(cuda::Stream& stream, std::size_t count) {
  std::vector<std::uint16_t> piece(std::size_t{1} << 22);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::ranges::generate(piece, [&] { return float_to_bf16(normal(random)); });
  cuda::Buffer buffer(count * 2);
  for (std::size_t first = 0; first < count; first += piece.size()) {
    stream.upload(buffer.data<std::uint16_t>() + first, std::as_bytes(std::span(piece)));
  }
  return buffer;
}

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorKind::device, "cuBLAS failed: {}", cublasGetStatusString(status));
}

}  // namespace

double copy_bandwidth() {
  cuda::Stream stream;
  const cuda::Buffer from = random_bf16(stream, std::size_t{1} << 30);
  const cuda::Buffer to(from.size());
  const double seconds = median_seconds(5, [&] {
    for (int i = 0; i < kRepeats; ++i) {
      cuda::check(cudaMemcpyAsync(to.data(), from.data(), from.size(), cudaMemcpyDeviceToDevice,
                                  stream.get()),
                  "copying");
    }
    stream.wait();
  });
  return 2.0 * from.size() * kRepeats / seconds;
}

double cublas_rate() {
  constexpr int kSize = 8192;
  cuda::Stream stream;
  const cuda::Buffer left = random_bf16(stream, std::size_t{kSize} * kSize);
  const cuda::Buffer right = random_bf16(stream, std::size_t{kSize} * kSize);
  const cuda::Buffer result(left.size());
  cublasHandle_t handle = nullptr;
  check_cublas(cublasCreate(&handle));
  check_cublas(cublasSetStream(handle, stream.get()));
  const float one = 1;
  const float zero = 0;
  // In short bursts, before the card's power limit slows it: the harder figure to be held to.
  const double seconds = median_seconds(3, [&] {
    for (int i = 0; i < kRepeats / 2; ++i) {
      check_cublas(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, kSize, kSize, kSize, &one,
                                left.data(), CUDA_R_16BF, kSize, right.data(), CUDA_R_16BF, kSize,
                                &zero, result.data(), CUDA_R_16BF, kSize, CUBLAS_COMPUTE_32F,
                                CUBLAS_GEMM_DEFAULT));
    }
    stream.wait();
  });
  check_cublas(cublasDestroy(handle));
  return 1.0 * kSize * kSize * kSize * kRepeats / seconds;
}

}  // namespace paceline::bench
