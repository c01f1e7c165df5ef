#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "batch/envelope.h"
#include "batch/request_file.h"
#include "batch/resume.h"
#include "batch/table.h"
#include "batch/window.h"
#include "paceline/engine.h"

namespace paceline::batch {

enum class Format { jsonl, text };

struct JobOptions {
  std::string input;
  std::string output{kStandardStream};
  std::string model_name;        ///< As responses report it.
  std::optional<Format> format;  ///< Unset is JSON lines, or for a table as its files' names say.
  bool resume = false;
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();  ///< Of records, kept ones too.
  SamplingParams defaults;
  TableOptions table;
};

/// How far a job has come. Only `total` and `kept` count an earlier run's results.
struct Tally {
  std::optional<std::int64_t> total;
  KeptResults kept;
  std::int64_t finished = 0;
  std::int64_t written = 0;  ///< Less than `finished` while a slow request holds up the output.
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

  /// Whether `stream` is the job's input or output file.
  bool uses(const Stream& stream) const;
  bool can_resume() const { return output_.is_named_file() && options_.format != Format::text; }
  /// Returns false if the observer stopped it. `engine` must have no thread of its own.
  bool run(Engine& engine, Observer& observer);
  const Tally& tally() const { return tally_; }

 private:
  struct Running {
    RequestHandle handle;
    Window::Place place;
    Envelope envelope;
    openai::ResponseShape shape;
    std::string quoted_prompt;  ///< For Format::text.
  };

  bool has_input() const { return !input_.ended() && records_read_ < options_.limit; }
  void admit(Engine& engine, Observer& observer);
  void submit(const Record& record, Engine& engine, Observer& observer);
  void warn_of_unknown_fields(const openai::ParsedRequest& parsed, std::int64_t line,
                              Observer& observer);
  void reject(Window::Place place, const Envelope& envelope, const Error& error);
  void collect(const openai::Responder& responder);
  std::string answer(const Running& request, const Result& result,
                     const openai::Responder& responder);
  void count_failure(const Envelope& envelope, std::string_view message);
  void write_ready(Observer& observer);

  JobOptions options_;
  RequestFile input_;
  std::optional<Table> table_;
  OutputStream output_;
  Tally tally_;
  std::int64_t records_read_ = 0;
  Window window_;
  std::list<Running> running_;
  std::set<std::string> reported_fields_;
  bool reported_encoding_ = false;
};

}  // namespace paceline::batch
