#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/interrupt.h"
#include "support/error.h"

namespace paceline::cli {
namespace {

/// Shows a job on the console, and stops it at Ctrl-C.
class ConsoleObserver final : public batch::Observer {
 public:
  ConsoleObserver(Console& console, const Engine& engine) : console_(console), engine_(engine) {}

  BatchFigures figures(const batch::Tally& tally) const {
    return {.tally = tally, .stats = engine_.stats(), .seconds = stopwatch_.seconds()};
  }

  void progress(const batch::Tally& tally) override {
    if (console_.progress_is_due()) console_.show_progress(describe_progress(figures(tally)));
  }
  void warn(std::string_view message) override { console_.complain(message); }
  void before_writing() override { console_.hide_progress(); }
  bool wants_to_stop() const override { return InterruptWatch::interrupted(); }

 private:
  Console& console_;
  const Engine& engine_;
  InterruptWatch watch_;
  Stopwatch stopwatch_;
};

void report_resumption(const batch::Tally& tally, Console& console) {
  if (tally.kept.count + tally.held + tally.retried == 0) return;
  std::string line = fmt::format("Resuming after result {}", tally.kept.count);
  if (tally.held > 0) line += fmt::format(", with {} later ones kept", tally.held);
  if (tally.kept.failed > 0) line += fmt::format("; {} had failed", tally.kept.failed);
  if (tally.retried > 0) line += fmt::format("; retrying {} that had failed", tally.retried);
  console.say(line);
}

void report_what_is_left(const batch::Job& job, bool complete, Console& console) {
  const batch::Tally& tally = job.tally();
  if (tally.failed > 0) console.complain(tally.first_failure);
  if (!complete) {
    console.complain(
        fmt::format("interrupted after result {}{}{}", tally.written,
                    tally.held > 0 ? fmt::format(", with {} later ones kept", tally.held) : "",
                    job.can_resume() ? "; add --resume to carry on" : ""));
  } else if (tally.failed + tally.kept.failed > 0 && job.can_resume()) {
    console.complain("add --retry-failed to run only the failed ones again");
  }
}

}  // namespace

int run_batch(const ModelArguments& model, BatchArguments arguments, Console& console) {
  // Whatever can be wrong with the files is found before the wait for the model.
  arguments.job.model_name = model.name;
  arguments.job.engine = model.options;
  batch::Job job(std::move(arguments.job));
  std::optional<batch::OutputStream> stats;
  if (!arguments.stats_path.empty()) job.check_apart(stats.emplace(arguments.stats_path));
  const batch::Tally& tally = job.tally();
  report_resumption(tally, console);

  const Stopwatch loading;
  Engine engine(model.name, job.engine_options());
  const double load_seconds = loading.seconds();

  ConsoleObserver observer(console, engine);
  const bool complete = job.run(engine, observer);
  const BatchFigures figures = observer.figures(tally);
  if (stats) {
    stats->cut(0);
    stats->write(stats_json(figures, load_seconds, complete));
  }
  report_what_is_left(job, complete, console);
  console.say(describe_batch(figures));
  return complete && tally.failed + tally.kept.failed == 0 ? kSucceeded : kFailed;
}

}  // namespace paceline::cli
