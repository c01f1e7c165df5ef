#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <span>

namespace paceline::cuda {

std::size_t free_device_bytes();

/// Device memory, uninitialised. Freeing it waits for all queued work.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t bytes);

  /// Replaces the memory, contents and all, if it is too small. Returns whether it did.
  bool reserve(std::size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  std::size_t size() const { return size_; }

 private:
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
  std::size_t size_ = 0;
};

/// The queue that all of a back end's work goes through.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  cudaStream_t get() const { return stream_.get(); }

  /// Queues a copy, and is done with `from` on return.
  void upload(void* to, std::span<const std::byte> from);
  /// Queues a copy, which is whole after `wait`.
  void download(std::span<std::byte> to, const void* from) const;
  void clear(const Buffer& buffer) const;
  void wait();

 private:
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream_{nullptr, cudaStreamDestroy};
  /// Uploads pass through pinned memory, so that the host need not wait for the device.
  std::unique_ptr<void, cudaError_t (*)(void*)> pinned_{nullptr, cudaFreeHost};
  std::size_t pinned_used_ = 0;
};

}  // namespace paceline::cuda
