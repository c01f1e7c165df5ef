#include "batch/record_splitter.h"

#include <fmt/core.h>

#include <utility>

#include "batch/transcoder.h"

namespace paceline::batch {
namespace {

bool ends_line(char c) { return c == '\n' || c == '\r'; }
bool is_blank(char c) { return c == ' ' || c == '\t' || ends_line(c); }

}  // namespace

void RecordSplitter::feed(std::string_view text) {
  for (const char c : text) {
    take(c);
    if (c == '\r' || (c == '\n' && previous_ != '\r')) ++line_;
    previous_ = c;
  }
}

void RecordSplitter::finish() {
  if (state_ == State::after_brackets) return;
  if (state_ == State::in_array) {
    if (open_.text.empty()) open_.line = line_;
    open_.problem = "the file ends before its JSON array is closed";
  }
  end_record();
}

std::optional<Record> RecordSplitter::next() {
  if (ready_.empty()) return std::nullopt;
  Record record = std::move(ready_.front());
  ready_.pop_front();
  return record;
}

void RecordSplitter::take(char c) {
  if (state_ == State::in_lines) {
    take_in_lines(c);
  } else if (state_ == State::in_array) {
    take_in_array(c);
  } else {
    take_in_opening(c);
  }
}

void RecordSplitter::take_in_opening(char c) {
  if (is_blank(c)) return;
  if (state_ == State::start && open_.text.empty() && c == '[') {
    append(c);
    state_ = State::after_bracket;
  } else if (state_ == State::start && kByteOrderMark.starts_with(open_.text + c)) {
    append(c);
  } else if (state_ == State::after_bracket && c == ']') {
    append(c);
    state_ = State::after_brackets;
  } else if (state_ == State::after_bracket && c == '{') {
    open_ = {};
    state_ = State::in_array;
    take_in_array(c);
  } else {
    fall_back_to_lines();
    take_in_lines(c);
  }
}

void RecordSplitter::fall_back_to_lines() {
  state_ = State::in_lines;
  if (open_.line != line_) end_record();
}

void RecordSplitter::take_in_lines(char c) {
  if (ends_line(c)) {
    end_record();
  } else {
    append(c);
  }
}

void RecordSplitter::take_in_array(char c) {
  if (in_string_) {
    append(c);
    // No string spans lines, so a missing quote need not swallow the elements after it.
    in_string_ = !ends_line(c) && (escaped_ || c != '"');
    escaped_ = in_string_ && !escaped_ && c == '\\';
    return;
  }
  if (depth_ == 0 && (c == ',' || c == ']')) {
    end_record();
    if (c == ']') state_ = State::in_lines;
    return;
  }
  append(c);
  if (c == '"') in_string_ = true;
  if (c == '{' || c == '[') ++depth_;
  if ((c == '}' || c == ']') && depth_ > 0 && --depth_ == 0) end_record();
}

void RecordSplitter::append(char c) {
  if (open_.text.empty()) {
    if (is_blank(c)) return;
    open_.line = line_;
  }
  if (open_.text.size() < max_bytes_) {
    open_.text += c;
    // Files that were joined with `cat` have a mark at the start of each part.
    if (open_.text == kByteOrderMark) open_.text.clear();
  } else if (open_.problem.empty()) {
    open_.problem = fmt::format("the request is larger than the limit of {} bytes", max_bytes_);
  }
}

void RecordSplitter::end_record() {
  Record record = std::exchange(open_, {});
  if (record.text.empty() && record.problem.empty()) return;
  if (!record.problem.empty()) record.text = std::string();
  record.number = ++records_;
  ready_.push_back(std::move(record));
}

}  // namespace paceline::batch
