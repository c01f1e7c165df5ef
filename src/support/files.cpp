#include "support/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace paceline {

std::string describe_errno(int number) { return std::generic_category().message(number); }

std::string read_file(const std::filesystem::path& path, ErrorKind on_failure) {
  const FileDescriptor file(path, O_RDONLY, on_failure);
  std::string text;
  std::array<char, 16384> chunk;
  while (true) {
    const ssize_t count = ::read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return text;
    if (count > 0) {
      text.append(chunk.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      fail(on_failure, "cannot read {}: {}", path.native(), describe_errno(errno));
    }
  }
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool is_plain_name(std::string_view name) {
  constexpr std::size_t kMaxLength = 200;
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  return !name.empty() && name.size() <= kMaxLength && name.front() != '.' &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

FileDescriptor::FileDescriptor(const std::filesystem::path& path, int flags, ErrorKind on_failure)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(on_failure, "cannot open {}: {}", path.native(), describe_errno(errno));
}

FileDescriptor::~FileDescriptor() { ::close(descriptor_); }

}  // namespace paceline
