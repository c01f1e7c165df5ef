#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "batch/record_splitter.h"

namespace paceline::batch {

/// Where a delimited table's rows start, and what parts their cells.
struct RowLayout {
  std::optional<char> delimiter;  ///< None for one column, where a comma is just text.
  std::int64_t header_line = 0;   ///< Rows up to the one that starts here are passed over.
};

/// Cuts a stream of CSV or TSV into records with `cells`, as RecordSplitter does for JSON. Quotes
/// mean what they do to a spreadsheet, empty rows are dropped, and the cells come out as UTF-8.
class RowSplitter {
 public:
  explicit RowSplitter(RowLayout layout, std::size_t max_bytes = openai::kMaxRequestBytes)
      : layout_(layout), max_bytes_(max_bytes) {}

  void feed(std::string_view text);
  void finish();
  std::optional<Record> next();

 private:
  enum class State { cell_start, plain, quoted, after_quote };

  void take(char c);
  void end_cell();
  void end_row();

  RowLayout layout_;
  std::size_t max_bytes_;
  State state_ = State::cell_start;
  std::int64_t line_ = 1;
  std::int64_t records_ = 0;
  char previous_ = '\0';
  std::size_t row_bytes_ = 0;
  std::string cell_;
  Record open_;
  std::deque<Record> ready_;
};

/// Without the white space around it, which people cannot see in a cell.
std::string_view trim_cell(std::string_view cell);

}  // namespace paceline::batch
