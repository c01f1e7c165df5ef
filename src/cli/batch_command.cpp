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

void report_kept(const batch::KeptResults& kept, Console& console) {
  if (kept.count == 0) return;
  console.say(fmt::format("Resuming after result {}{}", kept.count,
                          kept.failed > 0 ? fmt::format("; {} had failed", kept.failed) : ""));
}

}  // namespace

int run_batch(ModelArguments model, BatchArguments arguments, Console& console) {
  // Whatever can be wrong with the files is found before the wait for the model.
  arguments.job.model_name = model.name;
  batch::Job job(std::move(arguments.job));
  std::optional<batch::OutputStream> stats;
  if (!arguments.stats_path.empty() && job.uses(stats.emplace(arguments.stats_path))) {
    fail(ErrorKind::invalid_argument, "--stats would write over {}", arguments.stats_path);
  }
  const batch::Tally& tally = job.tally();
  report_kept(tally.kept, console);

  const Stopwatch loading;
  model.options.own_thread = false;
  Engine engine(model.name, model.options);
  const double load_seconds = loading.seconds();

  ConsoleObserver observer(console, engine);
  const bool complete = job.run(engine, observer);
  const BatchFigures figures = observer.figures(tally);
  if (stats) {
    stats->cut(0);
    stats->write(stats_json(figures, load_seconds));
  }
  if (tally.failed > 0) console.complain(tally.first_failure);
  if (!complete) {
    console.complain(fmt::format("interrupted after result {}{}", tally.kept.count + tally.written,
                                 job.can_resume() ? "; add --resume to carry on" : ""));
  }
  console.say(describe_batch(figures));
  return complete && tally.failed + tally.kept.failed == 0 ? kSucceeded : kFailed;
}

}  // namespace paceline::cli
