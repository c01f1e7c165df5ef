#include "batch/resume.h"

#include <algorithm>
#include <fstream>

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

}  // namespace

KeptResults skip_answered(RequestFile& input, const std::string& output_path) {
  KeptResults kept;
  const auto refusal = [&](std::string_view reason) {
    return Error(ErrorKind::io, fmt::format("cannot resume: line {} of {} {}", kept.count + 1,
                                            output_path, reason));
  };

  std::ifstream output(output_path, std::ios::binary);
  for (std::string line; std::getline(output, line);) {
    const bool is_whole = !output.eof();
    if (!is_whole && may_be_torn(line, kResultLineStart)) break;
    const std::optional<WrittenResult> result = is_whole ? read_result_line(line) : std::nullopt;
    if (!result) throw refusal("is not a result");

    const std::optional<Record> record = input.next();
    if (!record)
      throw refusal(fmt::format("is past the last request of {}", input.stream().name()));
    const std::string id = read_entry(*record, {}).envelope.id;
    if (id != result->id) {
      throw refusal(fmt::format("has the id {}, but line {} of {} has {}", result->id, record->line,
                                input.stream().name(), id));
    }
    ++kept.count;
    kept.failed += result->failed ? 1 : 0;
    kept.bytes += line.size() + 1;
  }
  if (!output.eof()) throw refusal("cannot be read");
  return kept;
}

KeptResults skip_answered_rows(RequestFile& input, const Table& table,
                               const std::string& output_path) {
  KeptResults kept;
  std::ifstream output(output_path, std::ios::binary);
  const RowWriter& writer = table.writer();
  std::string row;
  if (const std::string heading = table.heading(); !heading.empty()) {
    const bool is_whole = read_written_row(output, false, row);
    if (!may_be_torn(row, heading)) {
      fail(ErrorKind::io, "cannot resume: {} has other columns than this job writes", output_path);
    }
    if (is_whole) kept.bytes = row.size();
  }
  while (output.good() && output.peek() != EOF) {
    const bool is_whole = read_written_row(output, writer.is_json(), row);
    // A torn row is run again, so its record must stay unread.
    if (!is_whole && may_be_torn(row, writer.is_json() ? "{" : "")) break;
    const std::optional<Record> record = input.next();
    if (!record || !row.starts_with(table.read(*record).envelope.row_start) ||
        !writer.may_have_ended(row)) {
      fail(ErrorKind::io, "cannot resume: row {} of {} does not answer row {} of {}",
           kept.count + 1, output_path, kept.count + 1, input.stream().name());
    }
    ++kept.count;
    kept.failed += writer.has_error(row) ? 1 : 0;
    kept.bytes += row.size();
  }
  if (!output.eof()) fail(ErrorKind::io, "cannot resume: {} cannot be read", output_path);
  return kept;
}

}  // namespace paceline::batch
