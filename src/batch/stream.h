#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace paceline::batch {

/// The path that stands for standard input or standard output.
inline constexpr const char* kStandardStream = "-";

/// A file, a pipe or a terminal, without buffering. Failures throw an Error that names it.
class Stream {
 public:
  const std::string& name() const { return name_; }
  /// Whether it is a regular file that was opened by its path, and so can be read again or cut.
  bool is_named_file() const;
  /// Whether both are one regular file, under whatever names.
  bool is_same_file(const Stream& other) const;

 protected:
  Stream(const std::string& path, int flags);
  int descriptor() const { return descriptor_; }
  /// Returns false at the timeout, or for a signal.
  bool wait_until_ready(short event, std::chrono::milliseconds timeout) const;

 private:
  std::optional<FileDescriptor> file_;
  int descriptor_;
  std::string name_;
};

class InputStream : public Stream {
 public:
  explicit InputStream(const std::string& path);

  /// The bytes that are there, or that come within `timeout`; there may be none.
  std::string read(std::chrono::milliseconds timeout);
  std::string read_to_end();
  bool ended() const { return ended_; }

 private:
  bool ended_ = false;
};

class OutputStream : public Stream {
 public:
  /// Creates a missing file, and leaves an existing one's bytes alone until `cut`.
  explicit OutputStream(const std::string& path);

  /// Throws if another process has claimed the file, since their lines would mix.
  void claim();
  /// Keeps only the first `bytes` of a named file.
  void cut(std::uint64_t bytes);
  void write(std::string_view bytes);
  /// For a user's or a model's text: a terminal is shown control characters, and obeys none.
  void write_text(std::string_view text);
};

}  // namespace paceline::batch
