#include "backend/cpu/machine_limits.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace paceline::cpu {
namespace {

constexpr std::size_t kProbeChunk = std::size_t{2} << 20;

double seconds_for(ThreadPool& threads, int count, ThreadPool::Task task) {
  const auto start = std::chrono::steady_clock::now();
  threads.run(count, task);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

MachineLimits::MachineLimits(const BackendOptions& options)
    : isa_(choose_isa(options.isa)),
      threads_(options.threads),
      memory_(std::clamp<std::size_t>(available_memory() / 4 / kProbeChunk, 1, 512) * kProbeChunk,
              Pages::Size::huge) {
  // Untouched pages would all be the same page of zeros.
  threads_.run(static_cast<int>(memory_.size() / kProbeChunk), [&](int chunk, int /*thread*/) {
    std::memset(memory_.data() + chunk * kProbeChunk, 1, kProbeChunk);
  });
}

double MachineLimits::bytes_per_second() {
  const int chunks = static_cast<int>(memory_.size() / kProbeChunk);
  const double seconds = seconds_for(threads_, chunks, [&](int chunk, int /*thread*/) {
    isa_.kernels.read_through({memory_.data() + chunk * kProbeChunk, kProbeChunk});
  });
  return static_cast<double>(memory_.size()) / seconds;
}

double MachineLimits::operations_per_second() {
  constexpr int kRounds = 100'000;
  const int tasks = 64 * threads_.size();
  const double seconds = seconds_for(threads_, tasks, [&](int /*task*/, int /*thread*/) {
    isa_.kernels.multiply_in_registers(kRounds);
  });
  return 2.0 * kPeakProducts * kRounds * tasks / seconds;
}

}  // namespace paceline::cpu
