#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

#include "support/error.h"
#include "support/files.h"

namespace paceline {

/// What the signal's handler knows of one mapping. It may take no lock, so these are reused, and
/// never freed.
struct MappingGuard {
  std::atomic<std::byte*> start = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> was_cut = false;
  MappingGuard* next = nullptr;
};

namespace {

std::atomic<MappingGuard*> first_guard = nullptr;
struct sigaction earlier_action;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const auto* const address = static_cast<std::byte*>(info->si_addr);
  for (MappingGuard* guard = first_guard; guard != nullptr && info->si_code > 0;
       guard = guard->next) {
    std::byte* const start = guard->start;
    if (start == nullptr || address < start || address >= start + guard->size) continue;
    guard->was_cut = true;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (::mmap(start, guard->size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0)
    return earlier_action.sa_sigaction(signal, info, context);
  ::sigaction(signal, &earlier_action, nullptr);
  static_cast<void>(std::raise(signal));
}

MappingGuard* guard_of(std::span<std::byte> bytes) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (first_guard == nullptr) {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlier_action);
  }
  MappingGuard* guard = first_guard;
  while (guard != nullptr && guard->start != nullptr) guard = guard->next;
  if (guard == nullptr) first_guard = guard = new MappingGuard{.next = first_guard};
  guard->was_cut = false;
  guard->size = bytes.size();
  guard->start = bytes.data();
  return guard;
}

}  // namespace

class MappedFile::Mapping {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Mapping(const std::filesystem::path& path)
      : path_(path), file_(path, O_RDONLY | O_NONBLOCK, ErrorKind::bad_model) {
    const std::size_t size = size_now();
    if (size == 0) return;
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.get(), 0);
    if (address == MAP_FAILED) {
      fail(ErrorKind::io, "cannot map {}: {}", path.native(), describe_errno(errno));
    }
    bytes_ = {static_cast<std::byte*>(address), size};
    guard_ = guard_of(bytes_);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (guard_ == nullptr) return;
    guard_->start = nullptr;
    ::munmap(bytes_.data(), bytes_.size());
  }

  std::span<const std::byte> bytes() const { return bytes_; }

  /// The rest of the last page reads as zeros with no signal, so the size counts too.
  void require_intact() const {
    if (guard_ == nullptr || (!guard_->was_cut && size_now() >= bytes_.size())) return;
    fail(ErrorKind::bad_model, "{} was cut short, or could not be read, while it was in use",
         path_.native());
  }

 private:
  std::size_t size_now() const {
    struct stat status {};
    if (::fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
      fail(ErrorKind::bad_model, "{} is not a regular file", path_.native());
    }
    return static_cast<std::size_t>(status.st_size);
  }

  std::filesystem::path path_;
  FileDescriptor file_;
  std::span<std::byte> bytes_;
  MappingGuard* guard_ = nullptr;
};

MappedFile::MappedFile(const std::filesystem::path& path)
    : mapping_(std::make_shared<Mapping>(path)), bytes_(mapping_->bytes()) {}

void MappedFile::let_go() const {
  ::madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

void MappedFile::require_intact() const { mapping_->require_intact(); }

}  // namespace paceline
