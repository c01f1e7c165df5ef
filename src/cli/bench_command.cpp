#include <fmt/core.h>

#include "bench/bench.h"
#include "cli/commands.h"

namespace paceline::cli {

int run_bench(const ModelArguments& model, Console& console) {
  const std::string table = bench::measure(model.name, model.options, [&](int round, int rounds) {
    console.show_progress(fmt::format("round {} of {}", round, rounds));
  });
  console.hide_progress();
  fmt::print("{}", table);
  return kSucceeded;
}

}  // namespace paceline::cli
