#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "batch/job.h"
#include "paceline/engine.h"

// The words and numbers of progress lines, closing lines and --stats.

namespace paceline::cli {

std::string describe_download(std::string_view file, std::uint64_t done, std::uint64_t total);

/// One streamed answer, whose first piece came after `first_seconds` with `first_tokens`.
struct AnswerTiming {
  double first_seconds = 0;
  std::int64_t first_tokens = 0;
  double seconds = 0;
};

std::string describe_answer(const Result& result, const AnswerTiming& timing);

/// A batch so far. `seconds` are those since the model was loaded.
struct BatchFigures {
  const batch::Tally& tally;
  EngineStats stats;
  double seconds = 0;
};

std::string describe_progress(const BatchFigures& figures);
std::string describe_batch(const BatchFigures& figures);
std::string stats_json(const BatchFigures& figures, double load_seconds, bool complete);

}  // namespace paceline::cli
