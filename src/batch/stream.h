#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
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
  bool is_file_at(const std::string& path) const;

 protected:
  Stream(const std::string& path, int flags);
  int descriptor() const { return descriptor_; }
  /// Returns false at the timeout, or for a signal.
  bool wait_until_ready(short event, std::chrono::milliseconds timeout) const;

 private:
  friend class OutputStream;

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
  /// Returns once what was written is on the disk itself.
  void sync();
  /// So that results which only their owner may read stay so in the files beside them.
  void take_permissions(const Stream& other);
};

/// Has `fill` write a file with the permissions of `like`, which then takes the place of `path` in
/// one step.
void replace_file(const std::string& path, const Stream& like,
                  const std::function<void(OutputStream&)>& fill);

/// Throws Error unless the file has these bytes.
std::string read_part(const std::string& path, std::uint64_t offset, std::uint64_t size);

}  // namespace paceline::batch
