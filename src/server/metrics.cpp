#include "server/metrics.h"

#include <fmt/core.h>

#include <algorithm>

namespace paceline::server {
namespace {

struct EngineMetric {
  std::string_view name;  ///< That of a counter ends in "_total".
  std::string_view help;
  std::int64_t value;
};

std::string family_head(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP paceline_{0} {2}\n# TYPE paceline_{0} {1}\n", name, type, help);
}

std::string print_engine_metrics(const EngineStats& stats) {
  const EngineMetric metrics[] = {
      {"requests_waiting", "Requests in the queue.", stats.waiting_requests},
      {"requests_running", "Requests in the batch.", stats.running_requests},
      {"kv_tokens", "The size of the KV pool.", stats.kv_tokens},
      {"kv_tokens_held", "The part that unfinished requests hold.", stats.kv_tokens_held},
      {"prompt_tokens_total", "Tokens of prompts.", stats.prompt_tokens},
      {"cached_tokens_total", "Those that the prefix cache served.", stats.cached_tokens},
      {"generated_tokens_total", "Tokens generated.", stats.generated_tokens},
      {"drafted_tokens_total", "Tokens guessed by drafters.", stats.drafted_tokens},
      {"accepted_tokens_total", "Those that were right.", stats.accepted_tokens},
      {"preemptions_total", "Times that a request gave up its blocks.", stats.preemptions},
      {"steps_total", "Passes of the model.", stats.steps},
      {"rows_total", "Rows in those passes.", stats.rows},
  };
  std::string text;
  for (const auto& [name, help, value] : metrics) {
    text += family_head(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("paceline_{} {}\n", name, value);
  }
  return text;
}

std::string print_histogram(std::string_view name, std::string_view help, const Histogram& values) {
  return family_head(name, "histogram", help) + values.print(name);
}

}  // namespace

void Histogram::observe(double seconds, std::int64_t times) {
  counts_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()] += times;
  sum_ += seconds * static_cast<double>(times);
}

std::string Histogram::print(std::string_view name) const {
  std::string text;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    const std::string bound = i < kBounds.size() ? fmt::format("{}", kBounds[i]) : "+Inf";
    text += fmt::format("paceline_{}_bucket{{le=\"{}\"}} {}\n", name, bound, count);
  }
  return text + fmt::format("paceline_{0}_sum {1}\npaceline_{0}_count {2}\n", name, sum_, count);
}

std::string print_metrics(const Metrics& metrics, const EngineStats& engine) {
  std::string text = print_engine_metrics(engine);
  text += family_head("http_responses_total", "counter", "Responses; 499 if the client had gone.");
  for (const auto& [status, count] : metrics.responses_by_status) {
    text += fmt::format("paceline_http_responses_total{{status=\"{}\"}} {}\n", status, count);
  }
  text += family_head("choices_total", "counter", "Choices, by why they ended.");
  for (const auto& [finish, count] : metrics.choices_by_finish) {
    text += fmt::format("paceline_choices_total{{finish_detail=\"{}\"}} {}\n", to_string(finish),
                        count);
  }
  text += print_histogram("time_to_first_token_seconds", "From a request's arrival.",
                          metrics.first_token);
  return text + print_histogram("time_between_tokens_seconds",
                                "Tokens that come together share the wait for them.",
                                metrics.between_tokens);
}

}  // namespace paceline::server
