#include "cli/figures.h"

#include <fmt/core.h>

#include <cmath>

namespace paceline::cli {
namespace {

double per_second(std::int64_t count, double seconds) {
  return seconds > 0 ? static_cast<double>(count) / seconds : 0;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_duration(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::ceil(seconds));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string describe_prompts(std::int64_t tokens, std::int64_t cached) {
  return counted(tokens, "prompt token") + (cached > 0 ? fmt::format(" ({} cached)", cached) : "");
}

std::string describe_drafts(std::int64_t accepted, std::int64_t drafted) {
  if (drafted == 0) return "";
  return fmt::format("; {} of {} accepted", accepted, counted(drafted, "drafted token"));
}

}  // namespace

std::string describe_download(std::string_view file, std::uint64_t done, std::uint64_t total) {
  if (total == 0) return fmt::format("Downloading {}: {} MiB", file, done >> 20);
  return fmt::format("Downloading {}: {} of {} MiB ({}%)", file, done >> 20, total >> 20,
                     100 * done / total);
}

std::string describe_answer(const Result& result, const AnswerTiming& timing) {
  const Choice& choice = result.choices.front();
  const std::int64_t tokens = std::ssize(choice.token_ids);
  std::string line =
      fmt::format("{} in {:.2f} s; {} generated",
                  describe_prompts(std::ssize(result.prompt_token_ids), result.cached_tokens),
                  timing.first_seconds, tokens);
  if (tokens > timing.first_tokens) {
    line += fmt::format(", {:.1f} tokens/s", per_second(tokens - timing.first_tokens,
                                                        timing.seconds - timing.first_seconds));
  }
  line += describe_drafts(result.accepted_draft_tokens,
                          result.accepted_draft_tokens + result.rejected_draft_tokens);
  return line + fmt::format("; {}; seed {}", to_string(choice.finish), result.seed);
}

std::string describe_progress(const BatchFigures& figures) {
  const auto& [tally, stats, seconds] = figures;
  const std::int64_t done = tally.kept.count + tally.finished;
  std::string line =
      tally.total ? fmt::format("{} of {} done", done, *tally.total) : fmt::format("{} done", done);
  if (tally.failed > 0) line += fmt::format(", {} failed", tally.failed);
  line += fmt::format(", {:.1f} tokens/s", per_second(stats.generated_tokens, seconds));
  if (tally.total && *tally.total > done && tally.finished > 0) {
    const double left =
        static_cast<double>(*tally.total - done) / per_second(tally.finished, seconds);
    line += fmt::format(", about {} left", describe_duration(left));
  }
  return line;
}

std::string describe_batch(const BatchFigures& figures) {
  const auto& [tally, stats, seconds] = figures;
  std::string line = fmt::format(
      "{} in {:.2f} s: {}, {} generated, {:.1f} tokens/s", counted(tally.finished, "request"),
      seconds, describe_prompts(stats.prompt_tokens, stats.cached_tokens), stats.generated_tokens,
      per_second(stats.generated_tokens, seconds));
  line += describe_drafts(stats.accepted_tokens, stats.drafted_tokens);
  const char* separator = ";";
  for (const auto& [detail, count] : tally.finish_details) {
    line += fmt::format("{} {} {}", separator, to_string(detail), count);
    separator = ",";
  }
  if (tally.failed > 0) line += fmt::format("; {} failed", tally.failed);
  if (tally.cut_short > 0) line += fmt::format(", {} with JSON cut short", tally.cut_short);
  return line;
}

std::string stats_json(const BatchFigures& figures, double load_seconds, bool complete) {
  const auto& [tally, stats, seconds] = figures;
  std::string details;
  for (const auto& [detail, count] : tally.finish_details) {
    details += fmt::format(R"({}"{}":{})", details.empty() ? "" : ",", to_string(detail), count);
  }
  return fmt::format(
      R"({{"load_seconds":{:.6f},"seconds":{:.6f},"prompt_tokens":{},"generated_tokens":{},)"
      R"("steps":{},"rows":{},"preemptions":{},"drafted_tokens":{},"accepted_tokens":{},)"
      R"("finish_details":{{{}}}{}}})"
      "\n",
      load_seconds, seconds, stats.prompt_tokens, stats.generated_tokens, stats.steps, stats.rows,
      stats.preemptions, stats.drafted_tokens, stats.accepted_tokens, details,
      complete ? "" : R"(,"interrupted":true)");
}

}  // namespace paceline::cli
