#include "batch/row_splitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "batch/transcoder.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

/// As in Excel. It bounds the memory of a row of nothing but delimiters.
constexpr std::size_t kMaxColumns = 16384;

void make_utf8(Record& row) {
  const auto is_broken = [](const std::string& cell) {
    return find_invalid_utf8(cell).has_value();
  };
  row.is_windows_1252 = std::ranges::any_of(row.cells, is_broken);
  if (!row.is_windows_1252) return;
  for (std::string& cell : row.cells) {
    std::optional<std::string> text = from_windows_1252(cell);
    if (!text) row.problem = "the row is neither UTF-8 nor Windows-1252; save the file as UTF-8";
    cell = std::move(text).value_or(std::string(kReplacementCharacter));
  }
}

}  // namespace

void RowSplitter::feed(std::string_view text) {
  for (const char c : text) {
    if (row_bytes_++ == 0) open_.line = line_;
    take(c);
    if (c == '\r' || (c == '\n' && previous_ != '\r')) ++line_;
    previous_ = c;
  }
}

void RowSplitter::finish() {
  if (state_ == State::quoted)
    open_.problem = "a quote is never closed, and takes in the rest of the file";
  end_row();
}

std::optional<Record> RowSplitter::next() {
  if (ready_.empty()) return std::nullopt;
  Record record = std::move(ready_.front());
  ready_.pop_front();
  return record;
}

void RowSplitter::take(char c) {
  const bool is_quoted = state_ == State::quoted;
  if (c == '"' && state_ == State::plain && cell_ == " ") {  // As people type it: a, "b, c"
    cell_.clear();
    state_ = State::quoted;
  } else if (c == '"' && (is_quoted || state_ == State::cell_start)) {
    state_ = is_quoted ? State::after_quote : State::quoted;
  } else if (!is_quoted && c == layout_.delimiter) {
    end_cell();
  } else if (!is_quoted && (c == '\n' || c == '\r')) {
    end_row();
  } else {
    const bool is_doubled_quote = c == '"' && state_ == State::after_quote;
    state_ = is_quoted || is_doubled_quote ? State::quoted : State::plain;
    if (row_bytes_ <= max_bytes_) {
      cell_ += c;
    } else if (open_.problem.empty()) {
      open_.problem = fmt::format("the row is larger than the limit of {} bytes", max_bytes_);
    }
    if (row_bytes_ == kByteOrderMark.size() && cell_ == kByteOrderMark) {
      cell_.clear();
      state_ = State::cell_start;
    }
  }
}

void RowSplitter::end_cell() {
  if (open_.cells.size() < kMaxColumns) {
    open_.cells.push_back(std::move(cell_));
  } else if (open_.problem.empty()) {
    open_.problem = fmt::format("the row has more than the limit of {} cells", kMaxColumns);
  }
  cell_.clear();
  state_ = State::cell_start;
}

void RowSplitter::end_row() {
  end_cell();
  row_bytes_ = 0;
  Record row = std::exchange(open_, {});
  if (row.line <= layout_.header_line) return;
  make_utf8(row);
  const auto is_empty = [](const std::string& cell) { return trim_cell(cell).empty(); };
  if (row.problem.empty() && std::ranges::all_of(row.cells, is_empty)) return;
  row.number = ++records_;
  ready_.push_back(std::move(row));
}

std::string_view trim_cell(std::string_view cell) {
  cell.remove_prefix(skip_forward(cell, 0, is_white_space));
  return cell.substr(0, skip_backward(cell, cell.size(), is_white_space));
}

}  // namespace paceline::batch
