#include "batch/row_splitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "batch/transcoder.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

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
  unread_.assign(text.rbegin(), text.rend());
  read_unread();
}

void RowSplitter::finish() {
  while (state_ == State::quoted && at_.row_bytes <= max_bytes_) {
    // The file may have been cut short, so this is more than a warning.
    open_.problem = "a quote is never closed";
    take_quote_as_text();
    open_.has_stray_quote = false;
    read_unread();
  }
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

void RowSplitter::read_unread() {
  while (!unread_.empty()) {
    const char c = unread_.back();
    unread_.pop_back();
    if (at_.row_bytes++ == 0) open_.line = at_.line;
    if (c == '\r' || (c == '\n' && at_.previous != '\r')) ++at_.line;
    at_.previous = c;
    take(c);
  }
}

void RowSplitter::take(char c) {
  if (state_ != State::quoted && ends_cell(c)) {
    return c == layout_.delimiter ? end_cell() : end_row();
  }
  if (state_ != State::cell_start && state_ != State::plain) return take_in_quotes(c);
  if (c == '"' && (state_ == State::cell_start || cell_ == " ")) {  // As people type: a, "b, c"
    at_quote_ = at_;
    up_to_quote_ = std::exchange(cell_, {}) + c;
    since_quote_.clear();
    state_ = State::quoted;
    return;
  }
  state_ = State::plain;
  append(c);
  if (at_.row_bytes == kByteOrderMark.size() && cell_ == kByteOrderMark) {
    cell_.clear();
    state_ = State::cell_start;
  }
}

void RowSplitter::take_in_quotes(char c) {
  const bool can_go_back = at_.row_bytes <= max_bytes_;
  if (can_go_back) since_quote_ += c;
  if (state_ == State::quoted && c == '"') {
    state_ = State::after_quote;
  } else if (state_ == State::quoted || (state_ == State::after_quote && c == '"')) {
    state_ = State::quoted;
    append(c);
  } else if (c != ' ' && can_go_back) {
    take_quote_as_text();
  } else {
    state_ = State::closed;
    append(c);
  }
}

void RowSplitter::append(char c) {
  if (at_.row_bytes <= max_bytes_) {
    cell_ += c;
  } else if (open_.problem.empty()) {
    open_.problem = fmt::format("the row is larger than the limit of {} bytes{}", max_bytes_,
                                state_ == State::quoted ? "; is a quote left open?" : "");
  }
}

// No quote in the text that is put back, but its last, can open a cell and leave it open. So the
// whole file is still read in linear time.
void RowSplitter::take_quote_as_text() {
  unread_.append(since_quote_.rbegin(), since_quote_.rend());
  cell_ = up_to_quote_;
  at_ = at_quote_;
  state_ = State::plain;
  open_.has_stray_quote = true;
}

bool RowSplitter::ends_cell(char c) const {
  return c == layout_.delimiter || c == '\n' || c == '\r';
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
  at_.row_bytes = 0;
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
