#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "openai/json.h"

namespace paceline::batch {

/// One request's text, not yet parsed.
struct Record {
  std::string text;
  std::int64_t line = 0;    ///< Where it starts in its file, from 1.
  std::int64_t number = 0;  ///< Its place among the file's records, from 1.
  std::string problem;      ///< Why its text could not be had, if so.
  /// A delimited row has these instead of `text`.
  std::vector<std::string> cells;
  bool is_windows_1252 = false;  ///< They were, before they became UTF-8.
  bool has_stray_quote = false;  ///< One of them starts with a quote that was taken as text.
};

/// Cuts a stream of text into records: its lines, or the elements of the one JSON array that it is.
/// A record is ready as soon as its last byte has been fed, and memory is bounded by the limit.
class RecordSplitter {
 public:
  explicit RecordSplitter(std::size_t max_bytes = openai::kMaxRequestBytes)
      : max_bytes_(max_bytes) {}

  void feed(std::string_view text);
  /// Marks the end of the stream.
  void finish();
  std::optional<Record> next();

 private:
  enum class State {
    start,           ///< Nothing but blanks so far.
    after_bracket,   ///< A first "[": an array if an object follows, else just a bad line.
    after_brackets,  ///< A first "[]": an empty array if nothing follows, else a bad line.
    in_array,
    in_lines,
  };

  void take(char c);
  void take_in_opening(char c);
  void take_in_array(char c);
  void take_in_lines(char c);
  void fall_back_to_lines();
  void append(char c);
  void end_record();

  std::size_t max_bytes_;
  State state_ = State::start;
  std::int64_t line_ = 1;
  std::int64_t records_ = 0;
  char previous_ = '\0';
  std::int64_t depth_ = 0;  ///< Within the array's current element.
  bool in_string_ = false;
  bool escaped_ = false;
  Record open_;
  std::deque<Record> ready_;
};

}  // namespace paceline::batch
