#include "batch/resume.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "batch/envelope.h"
#include "support/error.h"

namespace paceline::batch {
namespace {

/// After a power cut, a file system may show the unwritten end of a file as zeros.
bool may_be_torn(std::string_view line, std::string_view start) {
  line = line.substr(0, line.find('\0'));
  return start.starts_with(line.substr(0, start.size()));
}

/// Reads a row with its line end, and returns whether it is whole. Outside JSON, a line that ends
/// inside quotes goes on.
bool read_written_row(std::istream& output, bool is_json, std::string& row) {
  row.clear();
  bool in_quotes = false;
  for (std::string line; std::getline(output, line);) {
    row += line;
    if (output.eof()) break;
    row += '\n';
    if (!is_json && std::ranges::count(line, '"') % 2 == 1) in_quotes = !in_quotes;
    if (!in_quotes) return true;
  }
  return false;
}

/// A failed request has no answer that could belong to the wrong question.
bool has_changed(const Envelope& request, bool failed, const Resumption& resumption) {
  const auto index = static_cast<std::size_t>(request.number - 1);
  return !failed && index < resumption.requests.size() &&
         resumption.requests[index] != request.digest;
}

void add_result(const Record& record, const Envelope& request, bool failed, std::uint64_t bytes,
                const Resumption& resumption, const Stream& input, EarlierResults& earlier) {
  if (has_changed(request, failed, resumption)) {
    fail(ErrorKind::io, "cannot resume: line {} of {} has changed since {} answered it",
         record.line, input.name(), resumption.output_path);
  }
  earlier.requests.push_back(request.digest);
  const bool is_retried = failed && resumption.retries_failed;
  if (is_retried) earlier.retries.push_back(record);
  if (earlier.retries.empty()) {
    ++earlier.in_place;
    earlier.bytes_in_place += bytes;
    earlier.failed += failed ? 1 : 0;
  } else {
    earlier.later.push_back({bytes, is_retried});
  }
}

}  // namespace

EarlierResults skip_answered(RequestFile& input, const Resumption& resumption) {
  EarlierResults earlier;
  const auto refusal = [&](std::string_view reason) {
    return Error(ErrorKind::io,
                 fmt::format("cannot resume: line {} of {} {}", earlier.requests.size() + 1,
                             resumption.output_path, reason));
  };

  std::ifstream output(resumption.output_path, std::ios::binary);
  for (std::string line; std::getline(output, line);) {
    const bool is_whole = !output.eof();
    if (!is_whole && may_be_torn(line, kResultLineStart)) break;
    const std::optional<WrittenResult> result = is_whole ? read_result_line(line) : std::nullopt;
    if (!result) throw refusal("is not a result");

    const std::optional<Record> record = input.next();
    if (!record)
      throw refusal(fmt::format("is past the last request of {}", input.stream().name()));
    const Envelope request = read_entry(*record, {}).envelope;
    // Release 0.1 rounded long numbers in ids. The digest tells such ids apart.
    const bool is_same = openai::print_json(openai::parse_body(request.id)) == result->id;
    if (!is_same && !(result->failed && resumption.retries_failed)) {
      throw refusal(fmt::format("has the id {}, but line {} of {} has {}", result->id, record->line,
                                input.stream().name(), request.id));
    }
    add_result(*record, request, result->failed, line.size() + 1, resumption, input.stream(),
               earlier);
  }
  if (!output.eof()) throw refusal("cannot be read");
  return earlier;
}

EarlierResults skip_answered_rows(RequestFile& input, Table& table, const Resumption& resumption) {
  const std::string& path = resumption.output_path;
  const RowWriter& writer = table.writer();
  table.continue_after(first_written_row(path, writer.is_json()));

  EarlierResults earlier;
  std::ifstream output(path, std::ios::binary);
  std::string row;
  if (!writer.is_json()) {
    const bool is_whole = read_written_row(output, false, row);
    if (is_whole ? !table.is_heading(row) : !may_be_torn(row, table.heading())) {
      fail(ErrorKind::io, "cannot resume: {} has other columns than this job writes", path);
    }
    if (is_whole) earlier.bytes_in_place = row.size();
  }
  while (output.good() && output.peek() != EOF) {
    const bool is_whole = read_written_row(output, writer.is_json(), row);
    // A torn row is run again, so its record must stay unread.
    if (!is_whole && may_be_torn(row, writer.is_json() ? "{" : "")) break;
    const std::optional<Record> record = input.next();
    const Envelope request = record ? table.read(*record).envelope : Envelope();
    const bool failed = writer.has_error(row);
    const bool may_differ = failed && resumption.retries_failed;
    if (!record || !writer.may_have_ended(row) ||
        !(may_differ || row.starts_with(request.row_start) || table.once_began(row, *record))) {
      const std::size_t number = earlier.requests.size() + 1;
      fail(ErrorKind::io, "cannot resume: row {} of {} does not answer row {} of {}", number, path,
           number, input.stream().name());
    }
    add_result(*record, request, failed, row.size(), resumption, input.stream(), earlier);
  }
  if (!output.eof()) fail(ErrorKind::io, "cannot resume: {} cannot be read", path);
  return earlier;
}

std::string first_written_row(const std::string& path, bool is_json) {
  std::ifstream file(path, std::ios::binary);
  std::string row;
  read_written_row(file, is_json, row);
  return row;
}

}  // namespace paceline::batch
