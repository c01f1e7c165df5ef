#pragma once

#include <optional>
#include <string>
#include <vector>

#include "batch/job.h"
#include "cli/console.h"
#include "paceline/engine.h"

// Each command takes its parsed arguments and returns its exit status, or throws Error.

namespace paceline::cli {

inline constexpr int kSucceeded = 0;
inline constexpr int kFailed = 1;
inline constexpr int kWrongCall = 2;

struct ModelArguments {
  std::string name;
  EngineOptions options;
};

struct ChatArguments {
  std::optional<std::string> system;
  SamplingParams params;
};

struct GenerateArguments {
  std::string prompt;
  bool raw = false;
  ChatArguments chat;
};

struct BatchArguments {
  batch::JobOptions job;
  std::string stats_path;
};

int run_generate(const ModelArguments& model, const GenerateArguments& arguments, Console& console);
int run_chat(const ModelArguments& model, const ChatArguments& arguments, Console& console);
int run_batch(const ModelArguments& model, BatchArguments arguments, Console& console);
int run_tokenize(const ModelArguments& model);
int run_bench(const ModelArguments& model, Console& console);
int run_pull(const std::vector<std::string>& models, Console& console);
int run_list(const std::string& filter);
int run_remove(const std::vector<std::string>& names, Console& console);

}  // namespace paceline::cli
