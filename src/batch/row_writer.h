#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace paceline::batch {

/// Writes a table as CSV, TSV or JSON lines. A row is its start, which repeats the input, and its
/// end, which has the added columns. The last of those is the error.
class RowWriter {
 public:
  /// Without a delimiter it writes JSON. An added column whose name is taken gets a number.
  RowWriter(std::optional<char> delimiter, std::vector<std::string> columns,
            std::span<const std::string> added);

  bool is_json() const { return !delimiter_; }
  /// The header line; empty for JSON.
  std::string heading() const;
  std::span<const std::string> added_columns() const { return added_; }

  /// One cell for each of the input's columns.
  std::string row_start(std::span<const std::string> cells) const;
  /// For JSON: the text of a valid object, whose members are kept as they were written.
  static std::string object_start(std::string_view object);
  /// One value for each added column, as compact JSON. With the line's end.
  std::string row_end(std::span<const std::string> values) const;

  /// False for a line of JSON that lacks an added column, and so is some other job's.
  bool may_have_ended(std::string_view line) const;
  /// Whether a line that `row_end` finished has an error.
  bool has_error(std::string_view line) const;

 private:
  std::optional<char> delimiter_;
  std::vector<std::string> columns_;
  std::vector<std::string> added_;
};

/// With an apostrophe before what a spreadsheet would run as a formula. Quotes do not prevent that.
std::string disarmed(std::string text);
/// The cell of a CSV that shows a value, which is compact JSON.
std::string sheet_cell(const std::string& json);

}  // namespace paceline::batch
