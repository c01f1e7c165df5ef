#include "hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

constexpr int kMaxFruitlessAttempts = 3;
constexpr std::chrono::milliseconds kRetryPause{500};

/// A file that is being filled from its start.
class PartialFile {
 public:
  PartialFile(const std::filesystem::path& path, EarlyCheck check)
      : path_(path),
        check_(std::move(check)),
        file_(path, O_RDWR | O_CREAT, ErrorKind::io),
        size_(static_cast<std::uint64_t>(::lseek(file_.get(), 0, SEEK_END))) {}

  std::uint64_t size() const { return size_; }

  void clear() {
    if (::ftruncate(file_.get(), 0) != 0) fail_to("write");
    size_ = 0;
  }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count =
          ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_to("write");
      bytes.remove_prefix(static_cast<std::size_t>(count));
      size_ += static_cast<std::uint64_t>(count);
    }
    if (!check_ || size_ < next_check_) return;
    next_check_ = 2 * size_;
    try {
      if (check_(path_)) check_ = nullptr;
    } catch (const Error&) {
      clear();  // In case the start was damaged.
      throw;
    }
  }

  void flush() const {
    if (::fsync(file_.get()) != 0) fail_to("write");
  }

  /// The hash of `prefix` followed by the file, in hexadecimal.
  std::string hash(const EVP_MD* algorithm, const std::string& prefix) const {
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
    if (!context || EVP_DigestInit(context.get(), algorithm) != 1) {
      fail(ErrorKind::io, "OpenSSL cannot hash {}", path_.native());
    }
    EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
    std::vector<char> chunk(std::size_t{1} << 20);
    for (off_t offset = 0;;) {
      const ssize_t count = ::pread(file_.get(), chunk.data(), chunk.size(), offset);
      if (count < 0) fail_to("read");
      if (count == 0) break;
      EVP_DigestUpdate(context.get(), chunk.data(), static_cast<std::size_t>(count));
      offset += count;
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned length = 0;
    EVP_DigestFinal(context.get(), digest.data(), &length);
    std::string digits;
    for (unsigned i = 0; i < length; ++i) digits += fmt::format("{:02x}", digest[i]);
    return digits;
  }

 private:
  [[noreturn]] void fail_to(const char* action) const {
    fail(ErrorKind::io, "cannot {} {}: {}", action, path_.native(), describe_errno(errno));
  }

  std::filesystem::path path_;
  EarlyCheck check_;
  std::uint64_t next_check_ = 1 << 18;
  FileDescriptor file_;
  std::uint64_t size_;
};

/// A large file's ETag is its SHA-256, and a small one's is its Git object id.
bool matches_etag(const PartialFile& file, const RemoteFile& remote) {
  if (is_hash(remote.etag, kSha256Digits)) return file.hash(EVP_sha256(), "") == remote.etag;
  if (is_hash(remote.etag, kSha1Digits)) {
    return file.hash(EVP_sha1(), fmt::format("blob {}", remote.size) + '\0') == remote.etag;
  }
  return true;
}

void check_room(const std::filesystem::path& folder, const RemoteFile& remote,
                std::uint64_t needed) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  if (!unknown && space.capacity > 0 && space.available < needed) {
    fail(ErrorKind::io, "not enough disk space for {}: it needs {} more bytes, and {} has {} free",
         remote.name, needed, folder.native(), space.available);
  }
}

void request_rest(HttpClient& http, const RemoteFile& remote, PartialFile& file,
                  const Reporter& reporter) {
  const HttpResponse response =
      http.get(remote.url, file.size(), [&](std::uint64_t offset, std::string_view bytes) {
        if (offset < file.size()) file.clear();  // The server ignored the range.
        if (offset + bytes.size() > remote.size) {
          fail(ErrorKind::io, "{} is longer than the {} bytes announced", remote.url, remote.size);
        }
        file.append(bytes);
        if (reporter.download) reporter.download(remote.name, file.size(), remote.size);
      });
  if (response.status >= 300) {
    fail(ErrorKind::io, "{} answered HTTP {}", remote.url, response.status);
  }
  if (file.size() < remote.size) {
    throw NetworkError(
        fmt::format("{} ended after {} of {} bytes", remote.url, file.size(), remote.size));
  }
}

/// Carries on after a broken connection, for as long as the attempts bring something new.
void fill(HttpClient& http, const RemoteFile& remote, PartialFile& file, const Reporter& reporter) {
  std::uint64_t furthest = file.size();
  for (int fruitless = 0; file.size() < remote.size;) {
    try {
      request_rest(http, remote, file, reporter);
    } catch (const NetworkError&) {
      fruitless = file.size() > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, file.size());
      if (fruitless == kMaxFruitlessAttempts) throw;
      std::this_thread::sleep_for(kRetryPause * fruitless);
    }
  }
}

}  // namespace

void download_file(HttpClient& http, const RemoteFile& remote,
                   const std::filesystem::path& destination, const Reporter& reporter,
                   const EarlyCheck& check) {
  const std::filesystem::path partial = destination.native() + ".incomplete";
  PartialFile file(partial, check);
  if (file.size() > remote.size) file.clear();
  check_room(destination.parent_path(), remote, remote.size - file.size());

  // What an earlier run left may be damaged, so a wrong hash then earns one fresh start.
  for (bool resumed = file.size() > 0;; resumed = false) {
    fill(http, remote, file, reporter);
    if (matches_etag(file, remote)) break;
    file.clear();
    if (!resumed) fail(ErrorKind::io, "{} arrived damaged: its hash is wrong", remote.url);
  }
  file.flush();
  std::filesystem::rename(partial, destination);
}

}  // namespace paceline
