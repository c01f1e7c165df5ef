#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "base/placement.h"

namespace paceline::cpu {

/// Runs numbered tasks on the caller's thread and on workers, which sleep when idle.
///
/// Each thread starts on a contiguous share of the tasks, so that it reads weights as one stream,
/// and then takes from the far end of the others' shares. A job ends when its tasks have, so a
/// worker that the system has paused holds up nothing but the task in its hands.
///
/// Weights are packed by the same shares, and a page goes to the NUMA node that first writes it. So
/// a thread that stays on its node reads mostly what lies there.
class ThreadPool {
 public:
  using Task = FunctionRef<void(int task, int thread)>;

  /// While this is set, it runs each job that would be shared. So a benchmark can time the tasks.
  static inline void (*stand_in)(int count, Task task) = nullptr;

  /// 0 threads is default_thread_count().
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Makes the caller, which takes the first share, run where that share belongs.
  [[nodiscard]] Binding join() const { return Binding(places_.front()); }

  /// Returns once tasks 0 to `count` - 1 have run. A task must not throw.
  void run(int count, Task task);

 private:
  static constexpr std::size_t kCacheLine = 64;

  struct alignas(8) Range {
    int first = 0;
    int end = 0;
  };
  struct alignas(kCacheLine) Share {
    std::atomic<Range> range;
  };

  void serve(int thread);
  void work(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<Cpus> places_;
  alignas(kCacheLine) std::atomic<std::uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
  const Task* task_ = nullptr;
  alignas(kCacheLine) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace paceline::cpu
