#include "hub/snapshot.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <utility>

#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

/// Has `make` write under another name first, so that no reader sees `path` half made.
void make_atomically(const std::filesystem::path& path,
                     FunctionRef<void(const std::filesystem::path&)> make) {
  std::filesystem::create_directories(path.parent_path());
  const std::string draft = fmt::format("{}.{:x}.tmp", path.native(), std::random_device()());
  make(draft);
  std::filesystem::rename(draft, path);
}

/// Only saves a question later, so a cache that is read-only can do without it.
void note_absence(const std::filesystem::path& note) {
  std::error_code ignored;
  std::filesystem::create_directories(note.parent_path(), ignored);
  std::ofstream(note).close();
}

}  // namespace

Snapshot::Snapshot(HubSettings settings, ModelName model, Reporter reporter)
    : settings_(std::move(settings)),
      model_(std::move(model)),
      reporter_(std::move(reporter)),
      http_(settings_, reporter_),
      root_(settings_.cache / fmt::format("models--{}--{}", model_.owner, model_.name)) {
  if (settings_.offline) why_no_hub_.emplace(ErrorKind::io, "HF_HUB_OFFLINE is set");
  std::string commit;
  std::ifstream(root_ / "refs" / model_.revision) >> commit;
  if (is_hash(commit, kSha1Digits)) model_.revision = commit;
}

std::filesystem::path Snapshot::folder() const { return root_ / "snapshots" / model_.revision; }

void Snapshot::require(const std::string& file, const EarlyCheck& check) {
  if (fetch_if_present(file, check)) return;
  if (!why_no_hub_) {
    fail(ErrorKind::bad_model, "{} is not a folder, and {} has no {} for a model of that name{}",
         model_.id(), settings_.endpoint, file,
         model_.quant.empty() ? "; if it is in GGUF files, say which, as in :Q4_K_M" : "");
  }
  if (why_no_hub_->kind() == ErrorKind::bad_model) throw Error(*why_no_hub_);
  fail(ErrorKind::io, "{} is not a folder, and its {} is not in the cache: {}", model_.id(), file,
       why_no_hub_->what());
}

bool Snapshot::fetch_if_present(const std::string& file, const EarlyCheck& check) {
  if (is_cached(file)) return true;
  if (why_no_hub_ || path_exists(root_ / ".no_exist" / model_.revision / file)) {
    return false;
  }
  try {
    return fetch(file, check);
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot write {}: {}", error.path1().native(), error.code().message());
  }
}

std::vector<std::string> Snapshot::cached_files() const {
  std::vector<std::string> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder(), absent)) {
    const std::string file = entry.path().lexically_relative(folder());
    if (is_cached(file)) files.push_back(file);
  }
  return files;
}

std::vector<std::string> Snapshot::remote_files() {
  if (why_no_hub_) {
    fail(ErrorKind::io, "{}:{} is not a file, and is not in the cache: {}", model_.id(),
         model_.quant, why_no_hub_->what());
  }
  return list_remote_files(http_, settings_, model_);
}

bool Snapshot::is_cached(const std::string& file) const {
  return is_hash(model_.revision, kSha1Digits) && path_exists(folder() / file);
}

bool Snapshot::fetch(const std::string& file, const EarlyCheck& check) {
  std::optional<RemoteFile> remote;
  try {
    remote = describe_remote_file(http_, settings_, model_, file);
  } catch (const BusyError&) {
    throw;  // It may well have the file.
  } catch (const Error& error) {
    // Only a cache that an earlier run filled may stand in for the hub: in the middle of a first
    // download, carrying on would run the model without one of its files.
    if (hub_answered_) throw;
    why_no_hub_ = error;
    return false;
  }
  hub_answered_ = true;
  if (!remote) {
    if (is_cached("config.json")) note_absence(root_ / ".no_exist" / model_.revision / file);
    return false;
  }
  if (!is_hash(model_.revision, kSha1Digits)) pin(remote->commit);
  fetch_blob(*remote, check);
  make_atomically(folder() / file, [&](const std::filesystem::path& link) {
    const std::filesystem::path blob = root_ / "blobs" / remote->etag;
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link);
  });
  return true;
}

void Snapshot::fetch_blob(const RemoteFile& remote, const EarlyCheck& check) {
  const std::filesystem::path blob = root_ / "blobs" / remote.etag;
  const std::filesystem::path locks = settings_.cache / ".locks" / root_.filename();
  std::filesystem::create_directories(blob.parent_path());
  std::filesystem::create_directories(locks);

  // Where the file system has no locks, the hash check still keeps a damaged blob out.
  const FileDescriptor lock(locks / (remote.etag + ".lock"), O_RDWR | O_CREAT, ErrorKind::io);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (reporter_.log) reporter_.log("waiting for another download of " + remote.name);
    while (::flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  if (!path_exists(blob)) download_file(http_, remote, blob, reporter_, check);
}

void Snapshot::pin(const std::string& commit) {
  make_atomically(root_ / "refs" / model_.revision, [&](const std::filesystem::path& ref) {
    if (!(std::ofstream(ref) << commit << std::flush)) {
      fail(ErrorKind::io, "cannot write {}: {}", ref.native(), describe_errno(errno));
    }
  });
  model_.revision = commit;
}

}  // namespace paceline
