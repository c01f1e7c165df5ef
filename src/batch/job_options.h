#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "batch/stream.h"
#include "paceline/engine.h"

namespace paceline::batch {

enum class Format { jsonl, text };

struct TableOptions {
  std::optional<std::string> prompt;  ///< With it, a job's input is a table.
  std::optional<std::string> system;
  std::optional<std::string> json_schema;
  std::optional<std::vector<std::string>> choices;
};

struct JobOptions {
  std::string input;
  std::string output{kStandardStream};
  /// The files that other options were read from. Nothing may be written over them.
  std::vector<std::string> option_files;
  std::string model_name;        ///< As responses report it.
  std::optional<Format> format;  ///< Unset is JSON lines, or for a table as its files' names say.
  bool resume = false;
  bool retry_failed = false;  ///< Resumes, and runs the failed requests again.
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();  ///< Of records, kept ones too.
  EngineOptions engine;
  SamplingParams defaults;
  TableOptions table;
};

}  // namespace paceline::batch
