#include "batch/job.h"

#include <algorithm>
#include <utility>

#include "batch/mistakes.h"
#include "batch/text_format.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

using std::chrono::milliseconds;

/// How often an idle job asks its observer whether to stop. Input ends the wait at once.
constexpr milliseconds kIdleWait{200};
constexpr std::size_t kMaxDifferentWarnings = 20;
constexpr int kMaxLinesWarnedOf = 10;

/// None for a file of requests.
std::optional<Table> open_input(const JobOptions& options, RequestFile& input) {
  if (!options.table.prompt) {
    check_requests_input(options, input);
    return std::nullopt;
  }
  Table table(options, input);
  check_not_swapped(options, table);
  return table;
}

}  // namespace

Job::Job(JobOptions options)
    : options_(std::move(options)),
      input_(options_.input),
      table_(open_input(options_, input_)),
      output_(options_.output, options_.format == Format::text) {
  if (output_.stream().is_same_file(input_.stream())) {
    fail(ErrorKind::invalid_argument, "{} is both the input and the output",
         input_.stream().name());
  }
  for (const std::string& path : output_.paths()) {
    check_not_an_input(path, options_, input_.stream());
  }
  const bool resumes = options_.resume || options_.retry_failed;
  if (resumes && !can_resume()) {
    fail(ErrorKind::invalid_argument, "{} needs -o with a file, and the jsonl format",
         options_.retry_failed ? "--retry-failed" : "--resume");
  }
  output_.stream().claim();
  fingerprint_ = take_fingerprint(options_);
  // Whoever has removed the output means to start again.
  if (resumes && output_.was_there()) find_earlier_results();
  if (fingerprint_.date.empty()) fingerprint_.date = today_in_utc();
  options_.engine.template_date = fingerprint_.date;
  options_.engine.own_thread = false;
  tally_.total =
      input_.count(std::max<std::int64_t>(options_.limit, std::ssize(fingerprint_.requests)));
}

void Job::check_apart(const Stream& stream) const {
  const auto is_stream = [&](const std::string& path) { return stream.is_file_at(path); };
  if (stream.is_same_file(input_.stream()) || stream.is_same_file(output_.stream()) ||
      std::ranges::any_of(output_.paths(), is_stream)) {
    fail(ErrorKind::invalid_argument, "--stats would write over {}", stream.name());
  }
  if (stream.is_named_file()) check_not_an_input(stream.name(), options_, input_.stream());
}

void Job::find_earlier_results() {
  const bool retries = options_.retry_failed;
  const std::optional<Fingerprint> earlier =
      output_.read_earlier_run(table_ ? table_->heading() : "", !retries);
  Resumption resumption{.output_path = options_.output, .retries_failed = retries};
  if (earlier) {
    if (const auto difference = find_difference(*earlier, fingerprint_, retries)) {
      fail(ErrorKind::io, "cannot resume: {} was made {}", options_.output, *difference);
    }
    resumption.requests = earlier->requests;
    fingerprint_.date = earlier->date;
  }
  earlier_ =
      table_ ? skip_answered_rows(input_, *table_, resumption) : skip_answered(input_, resumption);
  fingerprint_.requests = earlier_->requests;
  is_unchecked_ = !earlier && !earlier_->requests.empty();
  admitted_ = tally_.written = earlier_->in_place;
  tally_.kept = {.count = earlier_->in_place, .failed = earlier_->failed};
  tally_.retried = std::ssize(earlier_->retries);
  const std::int64_t in_output = std::ssize(earlier_->requests);
  tally_.held =
      std::ssize(earlier_->later) - tally_.retried + output_.held().count_after(in_output);
}

bool Job::run(Engine& engine, Observer& observer) {
  const openai::Responder responder(options_.model_name, engine.tokenizer());
  dialect_.emplace(engine.tokenizer());
  prepare_output(observer);
  while (has_input() || !window_.empty()) {
    if (observer.wants_to_stop()) {
      stop(observer);
      return false;
    }
    admit(engine, observer);
    if (!running_.empty()) engine.step();
    collect(responder, observer);
    write_ready(observer);
    observer.progress(tally_);
  }
  return true;
}

void Job::prepare_output(Observer& observer) {
  if (earlier_) {
    output_.keep(*earlier_);
  } else if (const std::optional<std::string> old = output_.clear()) {
    observer.warn(fmt::format("moved the old {} to {}", options_.output, *old));
  }
  if (is_unchecked_) {
    observer.warn(
        fmt::format("{} has no fingerprint; taking it that the model and options are "
                    "the same",
                    options_.output));
  }
  try {
    output_.start(fingerprint_);
  } catch (const Error& error) {
    observer.warn(
        fmt::format("{}; a stop will lose results that are not yet written", error.what()));
  }
  const bool has_heading = earlier_ && earlier_->bytes_in_place > 0;
  if (table_ && !has_heading && options_.format != Format::text) {
    output_.stream().write_text(table_->heading());
  }
}

bool Job::has_input() const {
  const bool is_retrying = admitted_ < std::ssize(fingerprint_.requests);
  return is_retrying || (!input_.ended() && admitted_ < options_.limit);
}

void Job::admit(Engine& engine, Observer& observer) {
  // One batch runs and another waits, so the engine has a request for every seat that it frees.
  const std::size_t most_running = 2 * static_cast<std::size_t>(engine.max_seqs());
  // Bad lines take no seat, and a long run of them must not keep the job from its other work.
  for (std::size_t read = 0; read < most_running; ++read) {
    std::size_t requests = 0;
    for (const Running& running : running_) requests += running.handles.size();
    if (!has_input() || requests >= most_running || window_.full()) return;
    if (!admit_one(engine, observer)) return;
    ++admitted_;
  }
}

// Returns false if the input has nothing just now.
bool Job::admit_one(Engine& engine, Observer& observer) {
  const std::int64_t number = admitted_ + 1;
  if (number <= std::ssize(fingerprint_.requests)) {
    // The output had this result, but after a failed one.
    std::deque<Record>& retries = earlier_->retries;
    if (retries.empty() || retries.front().number != number) {
      take_over(output_.held().find(number).value());
    } else {
      submit(read(retries.front()), retries.front().text.size(), engine, observer);
      retries.pop_front();
    }
    return true;
  }

  const std::optional<Record> record = input_.next(window_.empty() ? kIdleWait : milliseconds(0));
  if (!record) return false;
  Entry entry = read(*record);
  output_.note_request(entry.envelope.digest);
  std::optional<Outcome> held = output_.held().find(number);
  if (held && held->request == entry.envelope.digest) {
    take_over(std::move(*held));
  } else {
    submit(std::move(entry), record->text.size(), engine, observer);
  }
  return true;
}

Entry Job::read(const Record& record) const {
  return table_ ? table_->read(record) : read_entry(record, options_.defaults);
}

void Job::take_over(Outcome outcome) {
  ++tally_.kept.count;
  tally_.kept.failed += outcome.failed ? 1 : 0;
  window_.fill(window_.reserve(0), std::move(outcome.text));
}

void Job::submit(Entry entry, std::size_t bytes, Engine& engine, Observer& observer) {
  const Window::Place place = window_.reserve(bytes + entry.envelope.row_start.size());
  for (const Warning& warning : entry.warnings) warn(entry.envelope, warning, observer);
  if (const auto* error = std::get_if<Error>(&entry.content)) {
    reject(place, entry.envelope, *error);
    return;
  }
  if (std::holds_alternative<openai::PoolingCall>(entry.content)) {
    return submit_pooled(place, std::move(entry), engine);
  }
  auto& parsed = std::get<openai::ParsedRequest>(entry.content);
  Request& request = parsed.request;
  try {
    request.lora = parsed.shape.adapter = adapters_.pick(entry.model);
    openai::fit_to_model(parsed, *dialect_);
    Running running{.place = place, .envelope = entry.envelope, .shape = std::move(parsed.shape)};
    if (const Labels* labels = table_ ? table_->labels() : nullptr) {
      const Chat& question = std::get<Chat>(request.prompt);
      for (Request& label : labels->requests(question, engine.tokenizer())) {
        label.lora = request.lora;
        running.handles.push_back(engine.submit(label));
      }
    } else {
      running.handles.push_back(engine.submit(request));
    }
    if (options_.format == Format::text) {
      running.quoted_prompt = quote_prompt(request.prompt, engine.tokenizer());
    }
    running_.push_back(std::move(running));
  } catch (const Error& error) {
    reject(place, entry.envelope, error);
  }
}

void Job::submit_pooled(Window::Place place, Entry entry, Engine& engine) {
  Running running{.place = place,
                  .envelope = std::move(entry.envelope),
                  .pooling = std::get<openai::PoolingCall>(std::move(entry.content))};
  try {
    running.pooling->shared.lora = adapters_.pick(entry.model);
    for (std::size_t input = 0; input < running.pooling->size(); ++input) {
      running.handles.push_back(running.pooling->submit(input, engine));
    }
  } catch (const Error& error) {
    return reject(place, running.envelope, error);
  }
  running_.push_back(std::move(running));
}

void Job::warn(const Envelope& envelope, const Warning& warning, Observer& observer) {
  if (warnings_.size() >= kMaxDifferentWarnings && !warnings_.contains(warning.text)) return;
  int& times = warnings_[warning.text];
  if (times == (warning.is_about_row ? kMaxLinesWarnedOf : 1)) return;
  const bool is_last = ++times == kMaxLinesWarnedOf;
  observer.warn(located(envelope, warning.text + (is_last ? " (no more are listed)" : "")));
}

void Job::collect(const openai::Responder& responder, Observer& observer) {
  running_.remove_if([&](const Running& request) {
    const auto has_ended = [](const RequestHandle& one) { return one.wait_for(milliseconds(0)); };
    if (!std::ranges::all_of(request.handles, has_ended)) return false;
    if (request.pooling) {
      answer_pooled(request);
    } else if (table_ && table_->labels() != nullptr) {
      answer_with_label(request);
    } else {
      answer(request, request.handles.front().result(), responder, observer);
    }
    return true;
  });
}

void Job::answer(const Running& request, const Result& result, const openai::Responder& responder,
                 Observer& observer) {
  for (const Choice& choice : result.choices) ++tally_.finish_details[choice.finish];
  const Envelope& envelope = request.envelope;
  std::string failure = result.error;
  std::string text;
  if (options_.format == Format::text) {
    text = request.quoted_prompt + result_text(envelope, result);
  } else if (!table_) {
    text = result_line(envelope, responder, request.shape, result);
  } else {
    TableRow row = table_->answered_row(envelope, request.shape, result);
    for (const Warning& warning : row.warnings) warn(envelope, warning, observer);
    failure = std::move(row.error);
    if (row.is_cut) {
      ++tally_.cut_short;
      failure = "the JSON was cut short; a larger --max-tokens gives it room";
    }
    text = std::move(row.line);
  }
  finish(request.place, envelope, std::move(text), failure);
}

void Job::answer_pooled(const Running& request) {
  std::vector<const Result*> results;
  results.reserve(request.handles.size());
  for (const RequestHandle& handle : request.handles) results.push_back(&handle.result());
  if (const auto failure = openai::find_failure(results)) {
    return reject(request.place, request.envelope, Error(ErrorKind::device, failure->message));
  }
  finish(request.place, request.envelope,
         pooled_line(request.envelope, *request.pooling, options_.model_name, results), "");
}

void Job::answer_with_label(const Running& request) {
  std::vector<std::vector<float>> logprobs;
  for (const RequestHandle& handle : request.handles) {
    const Result& result = handle.result();
    // A request that makes no tokens ends so once its whole prompt is scored.
    if (const FinishDetail end = result.choices.front().finish; end != FinishDetail::max_tokens) {
      ++tally_.finish_details[end];
      const std::string cause = result.error.empty() ? std::string(to_string(end)) : result.error;
      return reject(request.place, request.envelope, Error(ErrorKind::device, cause));
    }
    std::vector<float>& tokens = logprobs.emplace_back();
    for (const PositionLogprobs& at : result.prompt_logprobs) tokens.push_back(at.chosen.logprob);
  }
  ++tally_.finish_details[FinishDetail::eos];
  const Verdict verdict = table_->labels()->choose(logprobs);
  finish(request.place, request.envelope,
         options_.format == Format::text ? request.quoted_prompt + verdict_text(verdict)
                                         : table_->chosen_row(request.envelope, verdict),
         "");
}

void Job::reject(Window::Place place, const Envelope& envelope, const Error& error) {
  finish(place, envelope,
         options_.format == Format::text ? error_text(envelope, error.what())
         : table_                        ? table_->refused_row(envelope, error.what())
                                         : error_line(envelope, error),
         error.what());
}

void Job::finish(Window::Place place, const Envelope& envelope, std::string text,
                 std::string_view failure) {
  ++tally_.finished;
  if (!failure.empty() && tally_.failed++ == 0) tally_.first_failure = located(envelope, failure);
  last_finished_ = std::max(last_finished_, envelope.number);
  just_finished_.push_back({envelope.number, envelope.digest, !failure.empty(), text});
  window_.fill(place, std::move(text));
}

// After this, every finished result is on the disk: in the output if its turn has come, or held.
void Job::write_ready(Observer& observer) {
  if (const std::string ready = window_.take_ready(); !ready.empty()) {
    if (!output_.stream().is_named_file()) observer.before_writing();
    output_.stream().write_text(ready);
    tally_.written = (earlier_ ? earlier_->in_place : 0) + window_.taken();
  }
  for (const Outcome& outcome : std::exchange(just_finished_, {})) {
    if (outcome.number > tally_.written) output_.hold(outcome);
  }
  output_.held().release(tally_.written);
  tally_.held = output_.held().count();
}

void Job::stop(Observer& observer) {
  // A stream has no file beside it. There an error takes the place of each unfinished request that
  // has results behind it, so that those come out, and in their order.
  const std::int64_t last_finished = can_resume() ? 0 : last_finished_;
  for (const Running& request : running_) {
    if (request.envelope.number > last_finished) break;
    reject(request.place, request.envelope,
           Error(ErrorKind::io, "the job was interrupted before this request ended"));
  }
  running_.clear();  // Cancels them. An answer that was cut short must not look finished.
  write_ready(observer);
}

}  // namespace paceline::batch
