#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "paceline/engine.h"

namespace paceline::server {

class Histogram {
 public:
  void observe(double seconds, std::int64_t times = 1);
  /// Its samples, in Prometheus's text format.
  std::string print(std::string_view name) const;

 private:
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                         0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

  std::array<std::int64_t, kBounds.size() + 1> counts_{};
  double sum_ = 0;
};

/// What the server counts itself. No label holds a client's text.
struct Metrics {
  std::map<int, std::int64_t> responses_by_status;
  std::map<FinishDetail, std::int64_t> choices_by_finish;
  Histogram first_token;
  Histogram between_tokens;
};

/// In Prometheus's text format.
std::string print_metrics(const Metrics& metrics, const EngineStats& engine);

}  // namespace paceline::server
