#include "batch/result_file.h"

#include <filesystem>

#include "support/error.h"

namespace paceline::batch {
namespace {

namespace fs = std::filesystem;

/// Empty for anything but a regular file that has a name in some folder.
std::string real_path(const OutputStream& output) {
  if (!output.is_named_file()) return {};
  std::error_code error;
  return fs::is_symlink(output.name(), error) ? fs::canonical(output.name(), error).string()
                                              : output.name();
}

std::uintmax_t size_or_zero(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

/// A second mistake must not cost the results that the first one put aside.
std::string unused_old_name(const std::string& path) {
  std::string name = path + ".old";
  for (int number = 2; path_exists(name); ++number) name = fmt::format("{}.old{}", path, number);
  return name;
}

/// A copy and not a rename, so that the output keeps its lock, its owner and any links to it.
void copy_aside(const std::string& from, const std::string& to) {
  if (!path_exists(from)) return;
  std::error_code error;
  fs::copy_file(from, to, fs::copy_options::overwrite_existing, error);
  if (!error) return OutputStream(to).sync();
  const std::string cause = error.message();
  fs::remove(to, error);
  fail(ErrorKind::io, "cannot move the old {} aside to {}: {}", from, to, cause);
}

}  // namespace

ResultFile::ResultFile(const std::string& path, bool is_for_people)
    : was_there_(path_exists(path)),
      output_(path),
      path_(real_path(output_)),
      is_resumable_(!path_.empty() && !is_for_people),
      held_(path_ + kHeldSuffix, output_) {}

std::vector<std::string> ResultFile::paths() const {
  if (path_.empty()) return {};
  return {path_, path_ + kFingerprintSuffix, path_ + kHeldSuffix};
}

std::optional<Fingerprint> ResultFile::read_earlier_run(std::string_view heading,
                                                        bool keeps_failed) {
  held_.load(keeps_failed);
  if (held_.count() == 0 && size_or_zero(path_) <= heading.size()) return std::nullopt;
  return read_fingerprint(path_ + kFingerprintSuffix);
}

std::optional<std::string> ResultFile::clear() {
  std::optional<std::string> old;
  if (!path_.empty() && size_or_zero(path_) + size_or_zero(path_ + kHeldSuffix) > 0) {
    old = unused_old_name(path_);
    for (const char* suffix : {"", kFingerprintSuffix, kHeldSuffix}) {
      copy_aside(path_ + suffix, *old + suffix);
    }
  }
  output_.cut(0);
  if (path_.empty()) return old;
  for (const char* suffix : {kHeldSuffix, kFingerprintSuffix}) {
    if (path_exists(path_ + suffix)) fs::remove(path_ + suffix);
  }
  return old;
}

void ResultFile::keep(const EarlierResults& earlier) {
  std::uint64_t offset = earlier.bytes_in_place;
  std::int64_t number = earlier.in_place;
  for (const EarlierResults::Later& row : earlier.later) {
    const Digest request = earlier.requests[number++];
    if (!row.is_retried) held_.add({number, request, false, read_part(path_, offset, row.bytes)});
    offset += row.bytes;
  }
  held_.sync();
  output_.cut(earlier.bytes_in_place);
  held_.release(earlier.in_place);
}

void ResultFile::start(const Fingerprint& fingerprint) {
  if (!is_resumable_) return;
  const std::string path = path_ + kFingerprintSuffix;
  replace_file(path, output_,
               [&](OutputStream& file) { file.write(fingerprint_text(fingerprint)); });
  fingerprint_.emplace(path);
}

void ResultFile::note_request(Digest request) {
  if (fingerprint_) fingerprint_->write(digest_line(request));
}

void ResultFile::hold(const Outcome& outcome) {
  if (fingerprint_) held_.add(outcome);
}

}  // namespace paceline::batch
