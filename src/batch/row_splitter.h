#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "batch/record_splitter.h"

namespace paceline::batch {

/// As in Excel. It bounds the memory of a row of nothing but delimiters.
inline constexpr std::size_t kMaxColumns = 16384;

/// Where a delimited table's rows start, and what parts their cells.
struct RowLayout {
  std::optional<char> delimiter;  ///< None for one column, where a comma is just text.
  std::int64_t header_line = 0;   ///< Rows up to the one that starts here are passed over.
};

/// Cuts a stream of CSV or TSV into records with `cells`, as RecordSplitter does for JSON. Empty
/// rows are dropped, and the cells come out as UTF-8.
///
/// A cell is quoted only if it also ends with its closing quote. Where that turns out not to be so,
/// the opening quote was text, and what followed it is read again. So a stray quote takes in no
/// other row, and loses no character.
class RowSplitter {
 public:
  explicit RowSplitter(RowLayout layout, std::size_t max_bytes = openai::kMaxRequestBytes)
      : layout_(layout), max_bytes_(max_bytes) {}

  void feed(std::string_view text);
  void finish();
  std::optional<Record> next();

 private:
  enum class State {
    cell_start,
    plain,
    quoted,
    after_quote,  ///< Which closes the cell, unless it is the first of two.
    closed,       ///< After the closing quote and some spaces.
  };

  struct Position {
    std::int64_t line = 1;
    char previous = '\0';
    std::size_t row_bytes = 0;
  };

  void read_unread();
  void take(char c);
  void take_in_quotes(char c);
  void append(char c);
  void take_quote_as_text();
  bool ends_cell(char c) const;
  void end_cell();
  void end_row();

  RowLayout layout_;
  std::size_t max_bytes_;
  State state_ = State::cell_start;
  Position at_;
  std::int64_t records_ = 0;
  std::string cell_;
  std::string unread_;  ///< Backwards, so that text is put back at its end.
  // Of a cell that started with a quote.
  Position at_quote_;
  std::string up_to_quote_;
  std::string since_quote_;
  Record open_;
  std::deque<Record> ready_;
};

/// Without the white space around it, which people cannot see in a cell.
std::string_view trim_cell(std::string_view cell);

}  // namespace paceline::batch
