#include "batch/job.h"

#include <algorithm>
#include <utility>

#include "batch/text_format.h"
#include "openai/tool_prompt.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

using std::chrono::milliseconds;

/// How often an idle job asks its observer whether to stop. Input ends the wait at once.
constexpr milliseconds kIdleWait{200};
constexpr std::size_t kMaxFieldWarnings = 10;

std::optional<Table> open_table(const JobOptions& options, RequestFile& input) {
  if (options.table.prompt) {
    return Table(options.table, options.defaults, input, options.format ? "" : options.output,
                 options.format == Format::jsonl);
  }
  if (options.table.system || options.table.json_schema) {
    fail(ErrorKind::invalid_argument,
         "--system-file and --json-schema are for tables, and need --prompt");
  }
  if (options.input.ends_with(".csv") || options.input.ends_with(".tsv")) {
    fail(ErrorKind::invalid_argument,
         "{} is a table, which needs a --prompt such as 'Classify: {{Column}}'", options.input);
  }
  return std::nullopt;
}

}  // namespace

Job::Job(JobOptions options)
    : options_(std::move(options)),
      input_(options_.input),
      table_(open_table(options_, input_)),
      output_(options_.output) {
  if (output_.is_same_file(input_.stream())) {
    fail(ErrorKind::invalid_argument, "{} is both the input and the output",
         input_.stream().name());
  }
  if (options_.resume && !can_resume()) {
    fail(ErrorKind::invalid_argument, "--resume needs -o with a file, and the jsonl format");
  }
  output_.claim();
  if (options_.resume) {
    tally_.kept = table_ ? skip_answered_rows(input_, *table_, options_.output)
                         : skip_answered(input_, options_.output);
  }
  records_read_ = tally_.kept.count;
  tally_.total = input_.count(std::max(options_.limit, records_read_));
}

bool Job::uses(const Stream& stream) const {
  return stream.is_same_file(input_.stream()) || stream.is_same_file(output_);
}

bool Job::run(Engine& engine, Observer& observer) {
  const openai::Responder responder(options_.model_name, engine.tokenizer());
  output_.cut(tally_.kept.bytes);
  if (table_ && tally_.kept.bytes == 0 && options_.format != Format::text) {
    output_.write_text(table_->heading());
  }
  while (has_input() || !window_.empty()) {
    if (observer.wants_to_stop()) {
      running_.clear();  // Cancels them. An answer that was cut short must not look finished.
      return false;
    }
    admit(engine, observer);
    if (!running_.empty()) engine.step();
    collect(responder);
    write_ready(observer);
    observer.progress(tally_);
  }
  return true;
}

void Job::admit(Engine& engine, Observer& observer) {
  // One batch runs and another waits, so the engine has a request for every seat that it frees.
  const std::size_t most_running = 2 * static_cast<std::size_t>(engine.max_seqs());
  // Bad lines take no seat, and a long run of them must not keep the job from its other work.
  for (std::size_t read = 0; read < most_running; ++read) {
    if (!has_input() || running_.size() >= most_running || window_.full()) return;
    const std::optional<Record> record = input_.next(window_.empty() ? kIdleWait : milliseconds(0));
    if (!record) return;
    ++records_read_;
    submit(*record, engine, observer);
  }
}

void Job::submit(const Record& record, Engine& engine, Observer& observer) {
  Entry entry = table_ ? table_->read(record) : read_entry(record, options_.defaults);
  const Window::Place place = window_.reserve(record.text.size() + entry.envelope.row_start.size());
  if (record.is_windows_1252 && !std::exchange(reported_encoding_, true)) {
    observer.warn(located(entry.envelope, "not UTF-8; such rows are read as Windows-1252"));
  }
  if (const auto* error = std::get_if<Error>(&entry.content)) {
    reject(place, entry.envelope, *error);
    return;
  }
  auto& parsed = std::get<openai::ParsedRequest>(entry.content);
  warn_of_unknown_fields(parsed, record.line, observer);
  try {
    openai::fit_to_model(parsed.request.prompt, parsed.request.params, parsed.shape,
                         engine.tokenizer());
    Running running{engine.submit(parsed.request), place, entry.envelope, std::move(parsed.shape)};
    if (options_.format == Format::text) {
      running.quoted_prompt = quote_prompt(parsed.request.prompt, engine.tokenizer());
    }
    running_.push_back(std::move(running));
  } catch (const Error& error) {
    reject(place, entry.envelope, error);
  }
}

void Job::warn_of_unknown_fields(const openai::ParsedRequest& parsed, std::int64_t line,
                                 Observer& observer) {
  for (const std::string& field : parsed.unknown_fields) {
    if (reported_fields_.size() < kMaxFieldWarnings && reported_fields_.insert(field).second) {
      observer.warn(
          fmt::format("line {}: ignoring the unknown field {}", line, quote_for_error(field)));
    }
  }
}

void Job::reject(Window::Place place, const Envelope& envelope, const Error& error) {
  window_.fill(place, options_.format == Format::text ? error_text(envelope, error.what())
                      : table_                        ? table_->refused_row(envelope, error.what())
                                                      : error_line(envelope, error));
  ++tally_.finished;
  count_failure(envelope, error.what());
}

void Job::collect(const openai::Responder& responder) {
  running_.remove_if([&](const Running& request) {
    if (!request.handle.wait_for(milliseconds(0))) return false;
    const Result& result = request.handle.result();
    window_.fill(request.place, answer(request, result, responder));
    ++tally_.finished;
    for (const Choice& choice : result.choices) ++tally_.finish_details[choice.finish];
    if (!result.error.empty()) count_failure(request.envelope, result.error);
    return true;
  });
}

std::string Job::answer(const Running& request, const Result& result,
                        const openai::Responder& responder) {
  if (options_.format == Format::text) {
    return request.quoted_prompt + result_text(request.envelope, result);
  }
  if (!table_) return result_line(request.envelope, responder, request.shape, result);
  TableRow row = table_->answered_row(request.envelope, request.shape, result);
  if (row.is_cut) {
    ++tally_.cut_short;
    count_failure(request.envelope, "the JSON was cut short; a larger --max-tokens gives it room");
  }
  return std::move(row.line);
}

void Job::count_failure(const Envelope& envelope, std::string_view message) {
  if (tally_.failed++ == 0) tally_.first_failure = located(envelope, message);
}

void Job::write_ready(Observer& observer) {
  const std::string ready = window_.take_ready();
  if (ready.empty()) return;
  if (!output_.is_named_file()) observer.before_writing();
  output_.write_text(ready);
  tally_.written = window_.taken();
}

}  // namespace paceline::batch
