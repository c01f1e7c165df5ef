#include "downloads/downloads.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <set>

#include "formats/gguf/file.h"
#include "heads/head_files.h"
#include "hub/adapter_files.h"
#include "hub/hub.h"
#include "hub/quants.h"
#include "hub/settings.h"
#include "support/error.h"
#include "support/files.h"
#include "support/unicode.h"

namespace paceline::downloads {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

/// A download, and the files that are its.
struct Holding {
  Download download;
  fs::path repository;
  std::set<fs::path> links;  ///< In snapshots/.
  /// In blobs/; or, where the file system has no links, the files in snapshots/ themselves.
  std::set<fs::path> contents;
};

/// Follows no link to a folder. One that is missing or may not be read has nothing.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_symlink() || !entry->is_directory()) files.push_back(entry->path());
  }
  return files;
}

/// Only ever a path inside the repository, wherever the link points.
fs::path content_of(const fs::path& file, const fs::path& repository) {
  if (!fs::is_symlink(file)) return file;
  const fs::path blob = repository / "blobs" / fs::read_symlink(file).filename();
  return fs::is_regular_file(blob) ? blob : fs::path();
}

/// "a/b.gguf" for "REPOSITORY/snapshots/COMMIT/a/b.gguf".
std::string name_in_snapshot(const fs::path& file, const fs::path& repository) {
  const std::string name = file.lexically_relative(repository / "snapshots");
  return name.substr(name.find('/') + 1);
}

/// For each file of a GGUF model, what follows the colon in that model's name.
std::map<std::string, std::string> quants_by_file(const std::vector<std::string>& files) {
  const std::set<std::string> models = gguf_models(files);
  std::map<std::string, std::string> quants;
  for (const std::string& first : models) {
    const bool is_clear = std::ranges::count(models, quant_of(first), quant_of) == 1;
    for (const std::string& part : gguf::part_names(first)) {
      quants[part] = is_clear ? quant_of(first) : first;
    }
  }
  return quants;
}

void measure(Holding& holding) {
  Download& download = holding.download;
  for (const fs::path& file : holding.contents) {
    struct stat status {};
    if (::stat(file.c_str(), &status) != 0) continue;
    download.bytes += status.st_size;
    download.fetched = std::max(download.fetched, status.st_mtime);
    download.is_unfinished |= file.extension() == ".incomplete";
  }
}

void add_holdings(const fs::path& repository, std::vector<Holding>& holdings) {
  std::string id = repository.filename().native().substr(kFolderPrefix.size());
  if (const std::size_t gap = id.find("--"); gap != std::string::npos) {
    id = fmt::format("{}/{}", id.substr(0, gap), id.substr(gap + 2));
  }

  const std::vector<fs::path> files = files_under(repository / "snapshots");
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const fs::path& file : files) names.push_back(name_in_snapshot(file, repository));
  std::map<std::string, std::string> quants = quants_by_file(names);

  std::map<std::string, Holding> by_quant;
  std::set<fs::path> linked;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Holding& holding = by_quant[quants[names[i]]];
    holding.links.insert(files[i]);
    const fs::path content = content_of(files[i], repository);
    if (!content.empty()) holding.contents.insert(*linked.insert(content).first);
  }
  for (const fs::path& blob : files_under(repository / "blobs")) {
    if (!linked.contains(blob)) by_quant[""].contents.insert(blob);
  }
  for (auto& [quant, holding] : by_quant) {
    holding.download.name = quant.empty() ? id : fmt::format("{}:{}", id, quant);
    holding.repository = repository;
    measure(holding);
    holdings.push_back(std::move(holding));
  }
}

std::vector<Holding> scan() {
  std::vector<Holding> holdings;
  const fs::path cache = HubSettings::from_environment().cache;
  if (!path_exists(cache)) return holdings;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kFolderPrefix) && is_plain_name(name)) add_holdings(entry, holdings);
  }
  std::ranges::sort(holdings, {}, [](const Holding& one) { return one.download.name; });
  return holdings;
}

const Holding& find_holding(const std::string& name, const std::vector<Holding>& holdings) {
  const std::string id = name.substr(0, name.find_first_of(":@"));
  std::vector<std::string_view> relatives;
  for (const Holding& holding : holdings) {
    const std::string& known = holding.download.name;
    if (known.substr(0, known.find(':')) != id) continue;
    if (::strcasecmp(known.c_str(), name.c_str()) == 0) return holding;
    relatives.push_back(known);
  }
  if (!relatives.empty()) {
    fail(ErrorKind::bad_model, "{} is not in the cache under that name, which has {}",
         quote_for_error(name), fmt::join(relatives, ", "));
  }
  fail(ErrorKind::bad_model, "{} is {}; `paceline list` shows what can be deleted",
       quote_for_error(name), path_exists(name) ? "a path, and no download" : "not in the cache");
}

void require_no_fetch(const Holding& holding) {
  const fs::path& repository = holding.repository;
  for (const fs::path& file :
       files_under(repository.parent_path() / ".locks" / repository.filename())) {
    const FileDescriptor lock(file, O_RDONLY, ErrorKind::io);
    if (::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorKind::io, "{} is being downloaded; stop that first", holding.download.name);
    }
  }
}

/// `kept` are the other holdings of its repository, which may have the same content.
void erase(const Holding& holding, const std::vector<const Holding*>& kept) {
  if (kept.empty()) {
    fs::remove_all(holding.repository);
    return;
  }
  // The links go first, so that none is ever left to dangle.
  for (const fs::path& link : holding.links) fs::remove(link);
  for (const fs::path& content : holding.contents) {
    const auto has_it = [&](const Holding* other) { return other->contents.contains(content); };
    if (std::ranges::none_of(kept, has_it)) fs::remove(content);
  }
}

/// An adapter or a drafter's head, which cannot run by itself and has files of its own.
std::optional<fs::path> pull_helper(const std::string& model, const Reporter& reporter) {
  const std::optional<ModelName> name = ModelName::parse(model);
  if (!name || !name->quant.empty()) return std::nullopt;
  for (const bool as_head : {true, false}) {
    try {
      if (!as_head) return resolve_adapter(model, reporter);
      fs::path folder = resolve_model(model, ModelFiles::head, reporter);
      return may_be_head(folder) ? std::optional(std::move(folder)) : std::nullopt;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::bad_model) throw;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string pull(const std::string& model, const Reporter& reporter) {
  try {
    return resolve_model(model, ModelFiles::all, reporter);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_model) throw;
    const std::optional<fs::path> helper = pull_helper(model, reporter);
    if (!helper) throw;
    return *helper;
  }
}

std::vector<Download> list() {
  std::vector<Download> downloads;
  for (Holding& holding : scan()) downloads.push_back(std::move(holding.download));
  return downloads;
}

std::vector<Download> remove(const std::vector<std::string>& names) {
  const std::vector<Holding> holdings = scan();
  std::set<const Holding*> doomed;
  for (const std::string& name : names) doomed.insert(&find_holding(name, holdings));
  for (const Holding* holding : doomed) require_no_fetch(*holding);

  std::vector<Download> removed;
  for (const Holding* holding : doomed) {
    std::vector<const Holding*> kept;
    for (const Holding& other : holdings) {
      if (other.repository == holding->repository && !doomed.contains(&other))
        kept.push_back(&other);
    }
    try {
      erase(*holding, kept);
    } catch (const fs::filesystem_error& error) {
      fail(ErrorKind::io, "cannot delete {}: {}", error.path1().native(), error.code().message());
    }
    removed.push_back(holding->download);
  }
  return removed;
}

}  // namespace paceline::downloads
