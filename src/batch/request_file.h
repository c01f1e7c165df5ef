#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "batch/record_splitter.h"
#include "batch/stream.h"
#include "batch/transcoder.h"

namespace paceline::batch {

/// Reads the records of a file or a pipe as they come.
class RequestFile {
 public:
  /// Reads the first bytes, if they are there, so that an unreadable file fails at once.
  explicit RequestFile(const std::string& path);

  /// The next record, or none if the input has ended or stays silent for `timeout`.
  std::optional<Record> next(std::chrono::milliseconds timeout);
  /// Waits for as long as it takes; none means the end.
  std::optional<Record> next();
  /// Whether `next` has met the end.
  bool ended() const { return ended_; }
  const Stream& stream() const { return stream_; }

  /// How many records there are in all, counting no further than `most`. Unknown for a pipe.
  std::optional<std::int64_t> count(std::int64_t most) const;

 private:
  /// Returns whether anything happened.
  bool read_more(std::chrono::milliseconds timeout);

  InputStream stream_;
  Transcoder transcoder_;
  RecordSplitter splitter_;
  bool ended_ = false;
};

}  // namespace paceline::batch
