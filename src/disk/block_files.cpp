#include "disk/block_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <chrono>
#include <optional>
#include <random>
#include <utility>

#include "support/error.h"

namespace paceline::disk {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBlockSuffix = ".kv";
constexpr std::string_view kDraftSuffix = ".tmp";
constexpr std::size_t kNameDigits = 2 * sizeof(Digest);
constexpr std::uint64_t kDiskPage = 4096;
constexpr Rank kSecond = 1'000'000'000;

/// A descriptor that may have failed to open.
class OpenFile {
 public:
  OpenFile(const FileDescriptor& folder, const std::string& name, int flags)
      // Without O_NONBLOCK, opening a named pipe would wait for its other end.
      : descriptor_(::openat(folder.get(), name.c_str(),
                             flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (is_open()) ::close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// `call` is read(2) or write(2).
  template <class Call, class Byte>
  bool transfer(Call call, Byte* bytes, std::size_t size) const {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = call(descriptor_, bytes + done, size - done);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

 private:
  int descriptor_;
};

std::string file_name(const Digest& name) {
  return fmt::format("{:02x}{}", fmt::join(name, ""), kBlockSuffix);
}

/// Of a file whose name starts as a block's does.
std::optional<Digest> block_name(std::string_view file) {
  Digest name{};
  if (file.size() < kNameDigits) return std::nullopt;
  for (std::size_t i = 0; i < name.size(); ++i) {
    std::from_chars(&file[2 * i], &file[2 * i] + 2, name[i], 16);
  }
  return file.starts_with(file_name(name)) ? std::optional(name) : std::nullopt;
}

std::array<timespec, 2> times_of(Rank rank) {
  const timespec time{.tv_sec = rank / kSecond, .tv_nsec = rank % kSecond};
  return {time, time};
}

/// A time in the future would keep a file for ever, so it counts as the oldest.
Rank rank_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  const bool is_past = time.tv_sec >= 0 && time.tv_sec <= rank_of_now() / kSecond;
  return is_past ? time.tv_sec * kSecond + time.tv_nsec : 0;
}

// Even the files' names would let another user confirm a guess at a prompt.
fs::path make_private_folder(const fs::path& parent) {
  fs::path folder = parent / fmt::format("prefixes-{}", ::geteuid());
  fs::path made;
  for (const fs::path& part : folder) {
    made /= part;
    if (path_exists(made) || ::mkdir(made.c_str(), S_IRWXU) == 0 || errno == EEXIST) continue;
    fail(ErrorKind::io, "prefix_cache_dir: cannot make {}: {}", made.native(),
         describe_errno(errno));
  }
  return folder;
}

}  // namespace

Rank rank_of_now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

BlockFiles::BlockFiles(const fs::path& parent)
    : path_(make_private_folder(parent)),
      folder_(path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, ErrorKind::io) {
  struct stat status {};
  if (::fstat(folder_.get(), &status) != 0 || status.st_uid != ::geteuid()) {
    fail(ErrorKind::io, "prefix_cache_dir: {} belongs to another user", path_.native());
  }
  if (::fchmod(folder_.get(), S_IRWXU) != 0) {
    fail(ErrorKind::io, "prefix_cache_dir: cannot make {} private: {}", path_.native(),
         describe_errno(errno));
  }
}

std::uint64_t BlockFiles::size_for(std::size_t block_bytes) {
  return (block_bytes + sizeof(Checksum) + kDiskPage - 1) / kDiskPage * kDiskPage;
}

std::vector<BlockFiles::Listed> BlockFiles::list() const {
  std::vector<Listed> blocks;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
    const std::string file = entry->path().filename();
    const std::optional<Digest> name = block_name(file);
    struct stat status {};
    if (!name || ::fstatat(folder_.get(), file.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    if (file.size() == kNameDigits + kBlockSuffix.size()) {
      const auto bytes = std::max<std::size_t>(status.st_size, sizeof(Checksum));
      blocks.push_back({*name, rank_of(status), size_for(bytes - sizeof(Checksum))});
    } else if (file.ends_with(kDraftSuffix)) {
      const OpenFile draft(folder_, file, O_RDWR);
      const bool is_in_use = ::flock(draft.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
      if (!is_in_use) ::unlinkat(folder_.get(), file.c_str(), 0);
    }
  }
  return blocks;
}

void BlockFiles::announce([[maybe_unused]] const Digest& name) const {
#ifdef __linux__
  ::posix_fadvise(OpenFile(folder_, file_name(name), O_RDONLY).get(), 0, 0, POSIX_FADV_WILLNEED);
#endif
}

bool BlockFiles::read(const Digest& name, std::span<std::byte> bytes) const {
  const std::size_t size = bytes.size();
  const OpenFile file(folder_, file_name(name), O_RDONLY);
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid() || std::cmp_not_equal(status.st_size, size + sizeof(Checksum))) {
    return false;
  }
  Checksum checksum{};
  return file.transfer(::read, bytes.data(), size) &&
         file.transfer(::read, checksum.data(), checksum.size()) &&
         checksum == checksum_of(bytes, name);
}

// Nothing is synced: a file that a power cut tears fails its checksum.
void BlockFiles::write(const Digest& name, Rank rank, std::span<const std::byte> bytes) const {
  const Checksum checksum = checksum_of(bytes, name);
  const std::string whole = file_name(name);
  const std::string draft = fmt::format("{}.{:x}{}", whole, std::random_device()(), kDraftSuffix);
  const OpenFile file(folder_, draft, O_WRONLY | O_CREAT | O_EXCL);
  if (file.is_open()) ::flock(file.get(), LOCK_EX | LOCK_NB);  // Tells `list` that it is in use.
  if (file.is_open() && file.transfer(::write, bytes.data(), bytes.size()) &&
      file.transfer(::write, checksum.data(), checksum.size())) {
    ::futimens(file.get(), times_of(rank).data());
    if (::renameat(folder_.get(), draft.c_str(), folder_.get(), whole.c_str()) == 0) return;
  }
  const int cause = errno;
  ::unlinkat(folder_.get(), draft.c_str(), 0);
  fail(ErrorKind::io, "cannot write to {}: {}", path_.native(), describe_errno(cause));
}

void BlockFiles::set_rank(const Digest& name, Rank rank) const {
  ::utimensat(folder_.get(), file_name(name).c_str(), times_of(rank).data(), AT_SYMLINK_NOFOLLOW);
}

void BlockFiles::remove(const Digest& name) const {
  ::unlinkat(folder_.get(), file_name(name).c_str(), 0);
}

}  // namespace paceline::disk
