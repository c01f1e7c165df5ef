#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "batch/adapter_choice.h"
#include "batch/envelope.h"
#include "batch/job_options.h"
#include "batch/request_file.h"
#include "batch/result_file.h"
#include "batch/resume.h"
#include "batch/table.h"
#include "batch/window.h"
#include "paceline/engine.h"

namespace paceline::batch {

/// The results of an earlier run that this one has taken over so far.
struct KeptResults {
  std::int64_t count = 0;
  std::int64_t failed = 0;
};

/// How far a job has come.
struct Tally {
  std::optional<std::int64_t> total;
  KeptResults kept;
  std::int64_t written = 0;  ///< All that the output has.
  std::int64_t held = 0;     ///< Finished, and safe on the disk, but behind a slow request.
  // The rest count only this run.
  std::int64_t retried = 0;
  std::int64_t finished = 0;
  std::int64_t failed = 0;
  std::int64_t cut_short = 0;  ///< Those of the failed that are rows with unfinished JSON.
  std::string first_failure;
  std::map<FinishDetail, std::int64_t> finish_details;  ///< Of choices.
};

/// Whoever runs a job, and watches it.
class Observer {
 public:
  virtual ~Observer() = default;
  /// Called after every step, and a few times a second while the job waits for input.
  virtual void progress(const Tally& tally) = 0;
  virtual void warn(std::string_view message) = 0;
  /// Called before results go to a stream that may share a terminal with the progress.
  virtual void before_writing() = 0;
  virtual bool wants_to_stop() const = 0;
};

/// One file of requests, run through the continuous batch into one file of results.
///
/// It has no thread: it reads what input there is, steps the engine and writes what is ready, in
/// turn. So lines that arrive together enter the same step, and nothing waits for a timer.
class Job {
 public:
  /// Opens and checks the files, which needs no model. It changes no existing file.
  explicit Job(JobOptions options);

  /// Throws Error if writing to `stream` would harm a file that the job reads or writes.
  void check_apart(const Stream& stream) const;
  bool can_resume() const { return output_.is_resumable(); }
  /// Those that it was given, for an engine without a thread of its own and with the job's date.
  const EngineOptions& engine_options() const { return options_.engine; }
  /// Returns false if the observer stopped it. `engine` must have been made with those options.
  bool run(Engine& engine, Observer& observer);
  const Tally& tally() const { return tally_; }

 private:
  struct Running {
    std::vector<RequestHandle> handles;  ///< One, or one for each of a table's labels.
    Window::Place place;
    Envelope envelope;
    openai::ResponseShape shape;
    std::string quoted_prompt;                   ///< For Format::text.
    std::optional<openai::PoolingCall> pooling;  ///< Then there is a handle for each of its inputs.
  };

  void find_earlier_results();
  void prepare_output(Observer& observer);

  bool has_input() const;
  void admit(Engine& engine, Observer& observer);
  bool admit_one(Engine& engine, Observer& observer);
  void submit(Entry entry, std::size_t bytes, Engine& engine, Observer& observer);
  void submit_pooled(Window::Place place, Entry entry, Engine& engine);
  void take_over(Outcome outcome);

  void collect(const openai::Responder& responder, Observer& observer);
  void answer(const Running& request, const Result& result, const openai::Responder& responder,
              Observer& observer);
  void answer_pooled(const Running& request);
  void answer_with_label(const Running& request);
  void reject(Window::Place place, const Envelope& envelope, const Error& error);
  /// `failure` is empty for a request that has not failed.
  void finish(Window::Place place, const Envelope& envelope, std::string text,
              std::string_view failure);
  void write_ready(Observer& observer);
  void stop(Observer& observer);

  Entry read(const Record& record) const;
  void warn(const Envelope& envelope, const Warning& warning, Observer& observer);

  JobOptions options_;
  AdapterChoice adapters_{options_};
  RequestFile input_;
  std::optional<Table> table_;
  std::optional<chat::Dialect> dialect_;  ///< Once it runs.
  ResultFile output_;
  Fingerprint fingerprint_;
  std::optional<EarlierResults> earlier_;  ///< Set if the job resumes.
  bool is_unchecked_ = false;              ///< Those results came without a fingerprint.
  Tally tally_;
  std::int64_t admitted_ = 0;  ///< The number of the last request that has its place.
  Window window_;
  std::list<Running> running_;
  std::vector<Outcome> just_finished_;
  std::int64_t last_finished_ = 0;       ///< The highest number that has a result.
  std::map<std::string, int> warnings_;  ///< How often each was called for.
};

}  // namespace paceline::batch
