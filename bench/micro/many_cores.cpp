// A *model* of one stream's speed on more cores than this machine has.
//
//   build/bench/many_cores MODEL [GB/s]
//
// A step is cut into tasks as for so many threads, and each task is timed on one core. In the model
// the free core takes the next task, no job reads faster than the machine's memory (200 GB/s unless
// given), and a barrier costs what it does on two cores here, times half the number of cores.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "backend/cpu/machine_limits.h"
#include "bench/rig.h"
#include "support/stopwatch.h"

namespace paceline::bench {
namespace {

using cpu::ThreadPool;

constexpr Work kStream = {1, 1000, 1};
constexpr int kRounds = 9;

struct Job {
  double work;     ///< The seconds of all its tasks.
  double longest;  ///< Those of the core that ends last.
};

struct Trace {
  int cores;
  std::vector<Job> jobs;
  double seconds;  ///< Spent in the jobs, with the timing.
} trace;

void time_tasks(int count, ThreadPool::Task task) {
  const Stopwatch whole;
  std::vector<double> seconds(count);
  // The last share first, so that each starts with nothing fetched ahead, as it would on its core.
  for (int core = trace.cores - 1; core >= 0; --core) {
    for (int index = count * core / trace.cores; index < count * (core + 1) / trace.cores;
         ++index) {
      const Stopwatch stopwatch;
      task(index, 0);
      seconds[index] = stopwatch.seconds();
    }
  }
  std::vector<double> ends(trace.cores);
  for (const double own : seconds) *std::ranges::min_element(ends) += own;
  trace.jobs.push_back({std::reduce(ends.begin(), ends.end()), std::ranges::max(ends)});
  trace.seconds += whole.seconds();
}

double barrier_of_two_cores() {
  constexpr int kJobs = 100'000;
  ThreadPool threads(2);
  std::atomic<int> arrived = 0;
  const Stopwatch stopwatch;
  for (int job = 1; job <= kJobs; ++job) {
    // Each waits for the other, or else the caller would take both tasks.
    threads.run(2, [&](int /*task*/, int /*thread*/) {
      for (++arrived; arrived < 2 * job;) {
      }
    });
  }
  return stopwatch.seconds() / kJobs;
}

double bandwidth_of_one_core() {
  cpu::MachineLimits probe({.threads = 1});
  std::vector<double> rates(kRounds);
  std::ranges::generate(rates, [&] { return probe.bytes_per_second(); });
  return median(rates);
}

struct Step {
  double serial;
  std::vector<Job> jobs;
};

/// Each part's median over the rounds.
Step trace_step(Rig& rig, int cores) {
  std::vector<Trace> rounds;
  std::vector<double> serial;
  ThreadPool::stand_in = time_tasks;
  for (int round = 0; round < kRounds; ++round) {
    trace = {.cores = cores};
    const double seconds = rig.time(kStream).seconds;
    serial.push_back(seconds - trace.seconds);
    rounds.push_back(trace);
  }
  ThreadPool::stand_in = nullptr;
  Step step{median(serial), trace.jobs};
  for (std::size_t job = 0; job < step.jobs.size(); ++job) {
    for (const auto part : {&Job::work, &Job::longest}) {
      std::vector<double> values(kRounds);
      for (int round = 0; round < kRounds; ++round) values[round] = rounds[round].jobs[job].*part;
      step.jobs[job].*part = median(values);
    }
  }
  return step;
}

void print_model(const std::string& name, double memory) {
  const double barrier = barrier_of_two_cores();
  const double core_rate = bandwidth_of_one_core();
  fmt::print("One core reads {:.1f} GB/s, and a barrier of two takes {:.2f} µs.\n\n",
             core_rate / 1e9, barrier * 1e6);
  fmt::print("| cores | GB/s | barriers | serial, ms | a step, ms | of the bandwidth |\n");
  fmt::print("|---:|---:|---:|---:|---:|---:|\n");
  for (const int cores : {2, 16, 32, 64}) {
    EngineOptions options;
    options.threads = cores;
    Rig rig(name, options, kStream.context + 1);
    const Step step = trace_step(rig, cores);
    const double bandwidth = std::min(memory, cores * core_rate);
    const double least = (rig.weight_bytes(kStream) + rig.cache_bytes(kStream)) / bandwidth;
    double work = 0;
    for (const Job& job : step.jobs) work += job.work;
    double seconds = step.serial;
    for (const Job& job : step.jobs)
      seconds += std::max(job.longest, least * job.work / work) + barrier * cores / 2;
    fmt::print("| {} | {:.0f} | {} | {:.2f} | {:.2f} | {:.0f}% |\n", cores, bandwidth / 1e9,
               step.jobs.size(), step.serial * 1e3, seconds * 1e3, 100 * least / seconds);
    if (cores > 2) continue;
    std::vector<double> real(kRounds);
    std::ranges::generate(real, [&] { return rig.time(kStream).seconds; });
    fmt::print("| 2, measured | | | | {:.2f} | |\n", median(real) * 1e3);
  }
}

}  // namespace
}  // namespace paceline::bench

int main(int count, char** arguments) {
  if (count < 2) {
    fmt::print(stderr, "usage: many_cores MODEL [GB/s]\n");
    return 2;
  }
  paceline::bench::print_model(arguments[1], 1e9 * (count > 2 ? std::stod(arguments[2]) : 200));
}
