#include "backend/cpu/thread_pool.h"

#include <chrono>
#include <system_error>

#include "backend/cpu/float_mode.h"
#include "base/system.h"
#include "support/error.h"

namespace paceline::cpu {
namespace {

/// Longer than the gap between two steps, because waking a sleeper takes tens of microseconds.
constexpr auto kPatience = std::chrono::milliseconds(1);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins, and then yields, so that more threads than cores still make progress.
template <class Condition>
bool soon(Condition holds) {
  for (int spins = 0; spins < 1000; ++spins) {
    if (holds()) return true;
    relax();
  }
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int threads)
    : shares_(threads > 0 ? threads : default_thread_count()), places_(place_threads(size())) {
  places_.resize(size());
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back(&ThreadPool::serve, this, thread);
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::device, "cannot start {} threads: {}", size(), error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int count, Task task) {
  if (count <= 1 || size() == 1) {
    for (int index = 0; index < count; ++index) task(index, 0);
    return;
  }
  if (stand_in != nullptr) return stand_in(count, task);
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto border = [&](std::int64_t thread) {
    return static_cast<int>((thread * count + size() - 1) / size());
  };
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].range.store({border(thread), border(thread + 1)}, std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();

  work(0);
  while (!soon([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::serve(int thread) {
  const DefaultFloatMode float_mode;
  const Binding binding(places_[thread]);
  std::uint32_t seen = 0;
  while (true) {
    if (!soon([&] { return generation_ != seen; })) generation_.wait(seen);
    seen = generation_;
    if (stopping_) return;
    work(thread);
  }
}

void ThreadPool::work(int thread) {
  int finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    std::atomic<Range>& share = shares_[(thread + offset) % size()].range;
    const bool own = offset == 0;
    Range range = share.load(std::memory_order_relaxed);
    while (range.first < range.end) {
      const Range rest =
          own ? Range{range.first + 1, range.end} : Range{range.first, range.end - 1};
      if (!share.compare_exchange_weak(range, rest, std::memory_order_acquire)) continue;
      // The job cannot end before this task is counted, so `task_` is the one that it belongs to.
      (*task_)(own ? range.first : rest.end, thread);
      ++finished;
      range = rest;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

}  // namespace paceline::cpu
