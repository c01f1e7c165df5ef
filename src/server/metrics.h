#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "paceline/result.h"

namespace paceline::server {

class Histogram {
 public:
  void observe(double seconds, std::int64_t times = 1);
  /// Its samples, in Prometheus's text format. `label` may be empty.
  std::string print(std::string_view name, std::string_view label) const;

 private:
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                         0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

  std::array<std::int64_t, kBounds.size() + 1> counts_{};
  double sum_ = 0;
};

/// What the server counts for one model. No label holds a client's text.
struct ModelMetrics {
  std::map<FinishDetail, std::int64_t> choices_by_finish;
  Histogram queue;
  Histogram first_token;
  Histogram between_tokens;
  Histogram whole_request;
};

struct Service;

/// In Prometheus's text format.
std::string print_metrics(const Service& service);

}  // namespace paceline::server
