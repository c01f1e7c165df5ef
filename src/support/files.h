#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "paceline/types.h"

namespace paceline {

/// The system's words for an `errno` value.
std::string describe_errno(int number);

/// Reads a file or a pipe to its end. Throws an Error of kind `on_failure` that names the file.
std::string read_file(const std::filesystem::path& path,
                      ErrorKind on_failure = ErrorKind::bad_model);

/// Whether anything is at `path`, following links. Never throws.
bool path_exists(const std::filesystem::path& path);

/// Whether a name from outside is safe as one part of a path or a URL: ASCII letters, digits, '-',
/// '_' and '.', with no dot first.
bool is_plain_name(std::string_view name);

/// Owns a POSIX file descriptor.
class FileDescriptor {
 public:
  /// Opens with open(2)'s `flags`. Throws an Error of kind `on_failure` that names the file.
  FileDescriptor(const std::filesystem::path& path, int flags, ErrorKind on_failure);
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace paceline
