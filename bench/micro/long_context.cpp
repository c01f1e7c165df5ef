// Attention alone at 32,768 tokens, against the machine's limits. The model has Llama 3 8B's heads,
// and enough layers that their cache is far beyond the processor's.
//
//   .venv/bin/python bench/random_model.py llama-8b
//   build/bench/long_context FILE

#include <fmt/core.h>

#include "backend/cpu/machine_limits.h"
#include "bench/rig.h"

namespace paceline::bench {
namespace {

// As random_model.py writes that shape.
constexpr int kLayers = 4;
constexpr int kQueryWidth = 4096;

constexpr int kContext = 32'768;
constexpr Work kDecoding = {1, kContext - 1, 1};
constexpr Work kPrompt = {1, kContext - 64, 64};
constexpr int kRounds = 7;

void print_shares(const std::string& name) {
  Rig rig(name, {}, kContext);
  cpu::MachineLimits probe({});
  // Each element of a query meets a key's and a value's, in two operations each.
  const double operations = 4.0 * kLayers * kQueryWidth * kPrompt.rows * kPrompt.context;
  std::vector<double> of_bandwidth;
  std::vector<double> of_peak;
  for (int round = 0; round < kRounds; ++round) {
    of_bandwidth.push_back(rig.cache_bytes(kDecoding) / rig.time(kDecoding).parts.attention /
                           probe.bytes_per_second());
    of_peak.push_back(operations / rig.time(kPrompt).parts.attention /
                      probe.operations_per_second());
  }
  fmt::print("Decoding reads the cache at {:.0f}% of the bandwidth.\n", 100 * median(of_bandwidth));
  fmt::print("A prompt attends at {:.0f}% of the peak for bytes.\n", 100 * median(of_peak));
}

}  // namespace
}  // namespace paceline::bench

int main(int count, char** arguments) {
  if (count != 2) {
    fmt::print(stderr, "usage: long_context FILE\n");
    return 2;
  }
  paceline::bench::print_shares(arguments[1]);
}
