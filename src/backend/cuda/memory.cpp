#include "backend/cuda/memory.h"

#include <algorithm>
#include <cstring>

#include "backend/cuda/status.h"
#include "base/numbers.h"
#include "support/error.h"

namespace paceline::cuda {
namespace {

constexpr std::size_t kPinnedBytes = std::size_t{16} << 20;

}  // namespace

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring its memory");
  return free;
}

Buffer::Buffer(std::size_t bytes) : size_(bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    fail(ErrorKind::device, "out of GPU memory: {} MiB are needed at once, but {} MiB are free",
         divide_up(bytes, 1 << 20), free_device_bytes() >> 20);
  }
  check(status, "allocating memory");
  memory_.reset(memory);
}

bool Buffer::reserve(std::size_t bytes) {
  if (bytes <= size_) return false;
  *this = Buffer(bytes);
  return true;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting");
  stream_.reset(stream);
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, kPinnedBytes), "starting");
  pinned_.reset(pinned);
}

Stream::~Stream() { cudaStreamSynchronize(get()); }

void Stream::upload(void* to, std::span<const std::byte> from) {
  for (std::size_t done = 0; done < from.size(); done += kPinnedBytes) {
    const std::size_t bytes = std::min(from.size() - done, kPinnedBytes);
    if (pinned_used_ + bytes > kPinnedBytes) wait();
    std::byte* pinned = static_cast<std::byte*>(pinned_.get()) + pinned_used_;
    std::memcpy(pinned, from.data() + done, bytes);
    pinned_used_ += round_up(bytes, 64);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, pinned, bytes, cudaMemcpyHostToDevice,
                          get()),
          "receiving data");
  }
}

void Stream::download(std::span<std::byte> to, const void* from) const {
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, get()), "running");
}

void Stream::clear(const Buffer& buffer) const {
  if (buffer.size() == 0) return;
  check(cudaMemsetAsync(buffer.data(), 0, buffer.size(), get()), "clearing memory");
}

void Stream::wait() {
  check(cudaStreamSynchronize(get()), "running");
  pinned_used_ = 0;
}

}  // namespace paceline::cuda
