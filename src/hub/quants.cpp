#include "hub/quants.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "formats/gguf/file.h"
#include "support/error.h"

namespace paceline {
namespace {

constexpr std::string_view kGgufEnding = ".gguf";

std::string in_capitals(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

std::vector<std::string> matching(const std::set<std::string>& models, const std::string& quant) {
  std::vector<std::string> matches;
  for (const std::string& file : models) {
    if (quant_of(file) == in_capitals(quant) || file == quant) matches.push_back(file);
  }
  return matches;
}

}  // namespace

std::set<std::string> gguf_models(const std::vector<std::string>& files) {
  std::set<std::string> models;
  for (const std::string& file : files) {
    if (!file.ends_with(kGgufEnding) || file.find("mmproj") != file.npos) continue;
    models.insert(gguf::part_names(file).front());
  }
  return models;
}

std::string quant_of(const std::string& file) {
  const std::size_t ending = gguf::part_names(file).size() > 1
                                 ? std::string_view("-00001-of-00002.gguf").size()
                                 : kGgufEnding.size();
  const std::string stem = in_capitals(file.substr(0, file.size() - ending));
  const std::size_t start = stem.find_last_of("-./") + 1;
  // "UD-Q4_K_XL" and its like are other mixes than those without the prefix.
  return stem.substr(stem.substr(0, start).ends_with("-UD-") ? start - 3 : start);
}

std::string choose_gguf(Snapshot& snapshot, const ModelName& model) {
  std::vector<std::string> matches = matching(gguf_models(snapshot.cached_files()), model.quant);
  if (matches.size() == 1) return matches.front();

  const std::set<std::string> models = gguf_models(snapshot.remote_files());
  matches = matching(models, model.quant);
  if (matches.size() == 1) return matches.front();
  if (models.empty()) fail(ErrorKind::bad_model, "{} has no GGUF files", model.id());
  if (!matches.empty()) {
    fail(ErrorKind::bad_model, "{} has several files for {}; put one of these after the colon: {}",
         model.id(), model.quant, fmt::join(matches, ", "));
  }
  std::set<std::string> quants;
  for (const std::string& file : models) quants.insert(quant_of(file));
  fail(ErrorKind::bad_model, "{} has no {} file; it has {}", model.id(), model.quant,
       fmt::join(quants, ", "));
}

}  // namespace paceline
