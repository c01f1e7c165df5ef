#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "batch/record_splitter.h"
#include "batch/row_splitter.h"
#include "batch/stream.h"
#include "batch/transcoder.h"

namespace paceline::batch {

/// Reads the records of a file or a pipe as they come.
class RequestFile {
 public:
  /// Reads the first bytes, if they are there, so that an unreadable file fails at once.
  explicit RequestFile(const std::string& path);

  /// The text that was read before any record was asked for, in which to look for a header.
  std::string_view head() const { return head_; }
  /// Waits for more of it, unless it has not been looked at yet. Returns whether more may come.
  bool extend_head();
  /// Takes the file for a delimited table, and not for JSON. Call it before `next`.
  void split_into_rows(RowLayout layout);

  /// The next record, or none if the input has ended or stays silent for `timeout`.
  std::optional<Record> next(std::chrono::milliseconds timeout);
  /// Waits for as long as it takes; none means the end.
  std::optional<Record> next();
  /// The record that `next` will give, if it is there without a wait.
  const Record* peek();
  /// Whether `next` has met the end.
  bool ended() const { return ended_; }
  const Stream& stream() const { return stream_; }

  /// How many records there are in all, counting no further than `most`. Unknown for a pipe.
  std::optional<std::int64_t> count(std::int64_t most) const;

 private:
  /// Returns whether anything happened.
  bool read_more(std::chrono::milliseconds timeout);
  std::optional<Record> split_next();

  InputStream stream_;
  Transcoder transcoder_;
  std::string head_;  ///< Read, and not yet given to the splitter.
  bool head_is_new_ = true;
  std::optional<RowLayout> layout_;
  std::variant<RecordSplitter, RowSplitter> splitter_;
  std::optional<Record> peeked_;
  bool splitter_is_finished_ = false;
  bool ended_ = false;
};

}  // namespace paceline::batch
