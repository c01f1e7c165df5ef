#include "server/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "server/service.h"

namespace paceline::server {
namespace {

struct EngineMetric {
  std::string_view name;  ///< That of a counter ends in "_total".
  std::string_view help;
  std::int64_t value;
};

struct HistogramMetric {
  std::string_view name;
  std::string_view help;
  Histogram ModelMetrics::*values;
};

constexpr HistogramMetric kHistograms[] = {
    {"request_queue_time_seconds", "From entering the queue to a first step.",
     &ModelMetrics::queue},
    {"time_to_first_token_seconds", "From a request's arrival.", &ModelMetrics::first_token},
    {"time_between_tokens_seconds", "Tokens that come together share the wait for them.",
     &ModelMetrics::between_tokens},
    {"e2e_request_latency_seconds", "From a request's arrival to its end.",
     &ModelMetrics::whole_request},
};

std::vector<EngineMetric> engine_metrics(const EngineStats& stats) {
  return {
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
}

std::string family_head(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP paceline_{0} {2}\n# TYPE paceline_{0} {1}\n", name, type, help);
}

/// Either label may be empty.
template <class Value>
std::string sample(std::string_view name, std::string_view label, std::string_view other,
                   Value value) {
  if (label.empty() && other.empty()) return fmt::format("paceline_{} {}\n", name, value);
  const char* comma = label.empty() || other.empty() ? "" : ",";
  return fmt::format("paceline_{}{{{}{}{}}} {}\n", name, label, comma, other, value);
}

std::string name_label(const ServedModel& model) {
  std::string label = "model_name=\"";
  for (const char c : model.name) {
    if (c == '\\' || c == '"' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

/// One model, as it stood when the metrics were asked for.
struct Reading {
  std::string label;
  std::vector<EngineMetric> engine;
  const ModelMetrics& server;
};

}  // namespace

void Histogram::observe(double seconds, std::int64_t times) {
  counts_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()] += times;
  sum_ += seconds * static_cast<double>(times);
}

std::string Histogram::print(std::string_view name, std::string_view label) const {
  const std::string stem(name);
  std::string text;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    const std::string bound = i < kBounds.size() ? fmt::format("{}", kBounds[i]) : "+Inf";
    text += sample(stem + "_bucket", label, fmt::format("le=\"{}\"", bound), count);
  }
  return text + sample(stem + "_sum", label, "", sum_) + sample(stem + "_count", label, "", count);
}

std::string print_metrics(const Service& service) {
  std::string text = family_head("model_info", "gauge", "Always 1, for each model.");
  std::vector<Reading> readings;
  for (const ServedModel& model : service.models) {
    text += sample("model_info", name_label(model), "", 1);
    // A lone model's series have never had the label, and to add it would make them new ones.
    readings.push_back({service.models.size() > 1 ? name_label(model) : "",
                        engine_metrics(model.engine.stats()), model.metrics});
  }
  for (std::size_t i = 0; i < readings.front().engine.size(); ++i) {
    const EngineMetric& metric = readings.front().engine[i];
    text += family_head(metric.name, metric.name.ends_with("_total") ? "counter" : "gauge",
                        metric.help);
    for (const Reading& one : readings)
      text += sample(metric.name, one.label, "", one.engine[i].value);
  }
  text += family_head("http_responses_total", "counter", "Responses; 499 if the client had gone.");
  for (const auto& [status, count] : service.responses_by_status) {
    text += sample("http_responses_total", "", fmt::format("status=\"{}\"", status), count);
  }
  text += family_head("choices_total", "counter", "Choices, by why they ended.");
  for (const Reading& one : readings) {
    for (const auto& [finish, count] : one.server.choices_by_finish) {
      text += sample("choices_total", one.label,
                     fmt::format("finish_detail=\"{}\"", to_string(finish)), count);
    }
  }
  for (const auto& [name, help, values] : kHistograms) {
    text += family_head(name, "histogram", help);
    for (const Reading& one : readings) text += (one.server.*values).print(name, one.label);
  }
  return text;
}

}  // namespace paceline::server
