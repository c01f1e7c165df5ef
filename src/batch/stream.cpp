#include "batch/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>

#include "support/error.h"

namespace paceline::batch {
namespace {

constexpr std::chrono::milliseconds kForever{-1};

std::optional<struct stat> regular_file_status(int descriptor) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status;
}

bool is_one_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

/// A parent process may have left a shared pipe non-blocking.
bool should_retry(int error) { return error == EINTR || error == EAGAIN; }

std::string show_controls(std::string_view text) {
  std::string shown;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      shown += {'^', static_cast<char>(c + '@')};
    } else {
      shown += c;
    }
  }
  return shown;
}

}  // namespace

Stream::Stream(const std::string& path, int flags)
    : descriptor_(flags == O_RDONLY ? STDIN_FILENO : STDOUT_FILENO),
      name_(flags == O_RDONLY ? "standard input" : "standard output") {
  if (path == kStandardStream) return;
  descriptor_ = file_.emplace(path, flags, ErrorKind::io).get();
  name_ = path;
}

bool Stream::is_named_file() const { return file_ && regular_file_status(descriptor_); }

bool Stream::is_same_file(const Stream& other) const {
  const auto mine = regular_file_status(descriptor_);
  const auto theirs = regular_file_status(other.descriptor_);
  return mine && theirs && is_one_file(*mine, *theirs);
}

bool Stream::is_file_at(const std::string& path) const {
  const auto mine = regular_file_status(descriptor_);
  struct stat theirs {};
  return mine && ::stat(path.c_str(), &theirs) == 0 && is_one_file(*mine, theirs);
}

bool Stream::wait_until_ready(short event, std::chrono::milliseconds timeout) const {
  pollfd watched{.fd = descriptor_, .events = event};
  return ::poll(&watched, 1, static_cast<int>(timeout.count())) > 0;
}

InputStream::InputStream(const std::string& path) : Stream(path, O_RDONLY) {}

std::string InputStream::read(std::chrono::milliseconds timeout) {
  if (ended_ || !wait_until_ready(POLLIN, timeout)) return {};
  std::string bytes(std::size_t{1} << 16, '\0');
  const ssize_t count = ::read(descriptor(), bytes.data(), bytes.size());
  if (count < 0 && !should_retry(errno)) {
    fail(ErrorKind::io, "cannot read {}: {}", name(), describe_errno(errno));
  }
  ended_ = count == 0;
  bytes.resize(count < 0 ? 0 : static_cast<std::size_t>(count));
  return bytes;
}

std::string InputStream::read_to_end() {
  std::string bytes;
  while (!ended_) bytes += read(kForever);
  return bytes;
}

OutputStream::OutputStream(const std::string& path) : Stream(path, O_WRONLY | O_CREAT | O_APPEND) {}

void OutputStream::claim() {
  // Any other failure means a file system without locks, which is no reason to stop.
  if (is_named_file() && ::flock(descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(ErrorKind::io, "another process is writing {}", name());
  }
}

void OutputStream::cut(std::uint64_t bytes) {
  if (is_named_file() && ::ftruncate(descriptor(), static_cast<off_t>(bytes)) != 0) {
    fail(ErrorKind::io, "cannot write {}: {}", name(), describe_errno(errno));
  }
}

void OutputStream::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (should_retry(errno)) {
      wait_until_ready(POLLOUT, kForever);
    } else {
      fail(ErrorKind::io, "cannot write {}: {}", name(), describe_errno(errno));
    }
  }
}

void OutputStream::write_text(std::string_view text) {
  if (::isatty(descriptor()) == 1) {
    write(show_controls(text));
  } else {
    write(text);
  }
}

void OutputStream::sync() {
  // EINVAL is a file system that cannot.
  if (::fsync(descriptor()) != 0 && errno != EINVAL) {
    fail(ErrorKind::io, "cannot write {}: {}", name(), describe_errno(errno));
  }
}

void OutputStream::take_permissions(const Stream& other) {
  // It fails only on a file system without permissions.
  if (const auto status = regular_file_status(other.descriptor_)) {
    ::fchmod(descriptor(), status->st_mode & 0666U);
  }
}

void replace_file(const std::string& path, const Stream& like,
                  const std::function<void(OutputStream&)>& fill) {
  OutputStream file(path + ".part");
  try {
    file.take_permissions(like);
    file.cut(0);
    fill(file);
    file.sync();
    if (std::rename(file.name().c_str(), path.c_str()) != 0) {
      fail(ErrorKind::io, "cannot write {}: {}", path, describe_errno(errno));
    }
  } catch (const Error&) {
    ::unlink(file.name().c_str());
    throw;
  }
}

std::string read_part(const std::string& path, std::uint64_t offset, std::uint64_t size) {
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes))) {
    fail(ErrorKind::io, "cannot read {}: it has changed while the job ran", path);
  }
  return bytes;
}

}  // namespace paceline::batch
