#include "bench/bench.h"

#include <fmt/core.h>

#include <numeric>
#include <optional>

#include "backend/cpu/machine_limits.h"
#include "bench/rig.h"

namespace paceline::bench {
namespace {

constexpr int kRounds = 5;
constexpr int kCacheTokens = 4160;

struct TableRow {
  std::string name;
  Work work;
  std::vector<double> seconds;
  std::vector<TimedBackend::Times> parts;
};

std::vector<TableRow> rows_that_fit(const Rig& rig) {
  std::vector<TableRow> rows = {{"1 stream", {1, 48, 1}},
                                {"1 stream and 7 guesses", {1, 48, 1, 7}},
                                {"4 streams", {4, 48, 1}},
                                {"8 streams", {8, 48, 1}},
                                {"16 streams", {16, 48, 1}},
                                {"23 streams", {23, 48, 1}},
                                {"8 streams and 15 guesses", {8, 48, 1, 15}},
                                {"32 streams", {32, 48, 1}},
                                {"1 stream at 4,000 tokens", {1, 4000, 1}},
                                {"prompt of 512", {1, 0, 512}},
                                {"128 more after 4,000", {1, 4000, 128}}};
  std::erase_if(rows, [&](const TableRow& row) { return !rig.fits(row.work); });
  return rows;
}

struct Limits {
  std::vector<double> bytes_per_second;
  std::vector<double> operations_per_second;
};

std::string speed_cells(const TableRow& row, const Rig& rig, const Limits& limits) {
  const double seconds = median(row.seconds);
  const double bytes = rig.weight_bytes(row.work) + rig.cache_bytes(row.work);
  const double operations = rig.operations(row.work);
  const auto share = [&](double amount, const std::vector<double>& limit) {
    return limit.empty() ? "" : fmt::format("{:.0f}%", 100 * amount / seconds / median(limit));
  };
  return fmt::format("{:<26}{:>9.2f}{:>10.1f}{:>8.1f}{:>5}{:>9.0f}{:>5}", row.name, seconds * 1e3,
                     row.work.tokens() / seconds, bytes / seconds / 1e9,
                     share(bytes, limits.bytes_per_second), operations / seconds / 1e9,
                     share(operations, limits.operations_per_second));
}

std::string part_cells(const TableRow& row) {
  std::string cells;
  using Times = TimedBackend::Times;
  const double whole = std::reduce(row.seconds.begin(), row.seconds.end());
  for (const auto part : {&Times::layers, &Times::attention, &Times::head}) {
    double seconds = 0;
    for (const Times& times : row.parts) seconds += times.*part;
    cells += fmt::format("{:>9.0f}%", 100 * seconds / whole);
  }
  return cells;
}

}  // namespace

std::string measure(const std::string& name, const EngineOptions& options,
                    const Progress& progress) {
  Rig rig(name, options, kCacheTokens);
  std::vector<TableRow> rows = rows_that_fit(rig);
  std::optional<cpu::MachineLimits> probe;
  if (options.device == "cpu")
    probe.emplace(BackendOptions{options.device, options.threads.value_or(0), options.isa});
  Limits limits;
  // Everything takes turns, because a shared machine's speed drifts.
  for (int round = 1; round <= kRounds; ++round) {
    progress(round, kRounds);
    if (probe) limits.operations_per_second.push_back(probe->operations_per_second());
    if (probe) limits.bytes_per_second.push_back(probe->bytes_per_second());
    for (TableRow& row : rows) {
      const Timing timing = rig.time(row.work);
      row.seconds.push_back(timing.seconds);
      row.parts.push_back(timing.parts);
    }
  }

  std::string table = fmt::format("{}: {}\n", name, rig.description());
  if (probe) {
    table += fmt::format("This machine reads {:.1f} GB/s, and multiplies bytes at {:.0f} Gop/s.\n",
                         median(limits.bytes_per_second) / 1e9,
                         median(limits.operations_per_second) / 1e9);
  }
  table += fmt::format("\n{:<26}{:>9}{:>10}{:>8}{:>14}", "one step of", "ms", "tokens/s", "GB/s",
                       "Gop/s");
  if (probe) table += fmt::format("{:>15}{:>10}{:>10}", "layers", "attention", "head");
  table += '\n';
  for (const TableRow& row : rows) {
    table += speed_cells(row, rig, limits);
    if (probe) table += part_cells(row);
    table += '\n';
  }
  return table;
}

}  // namespace paceline::bench
