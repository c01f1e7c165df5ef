#include "batch/model_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

#include "batch/digest.h"

namespace paceline::batch {
namespace {

namespace fs = std::filesystem;

/// A folder may also hold the user's own files, even this job's.
bool belongs_to_model(const fs::path& file) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"adapter_config.json", "adapter_model.bin", "added_tokens.json", "chat_template.jinja",
       "chat_template.json", "config.json", "generation_config.json", "merges.txt",
       "model.safetensors.index.json", "special_tokens_map.json", "tokenizer.json",
       "tokenizer.model", "tokenizer_config.json", "vocab.json", "modules.json",
       "sentence_bert_config.json", "config_sentence_transformers.json"});
  return file.extension() == ".safetensors" || file.extension() == ".gguf" ||
         std::ranges::count(kNames, file.filename().native()) > 0;
}

/// Weights take too long to read twice, so a file over 1 MiB is known by its size and by pages
/// from all through it.
Digest sample_file(const fs::path& path, Digest digest) {
  constexpr std::uintmax_t kPages = 256;
  std::array<char, 4096> page{};
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  const std::uintmax_t stride = std::max<std::uintmax_t>(size / kPages, page.size());
  std::ifstream file(path, std::ios::binary);
  for (std::uintmax_t at = 0; file && at < size; at += stride) {
    file.seekg(static_cast<std::streamoff>(at)).read(page.data(), page.size());
    digest = digest_of({page.data(), static_cast<std::size_t>(file.gcount())}, digest);
  }
  return digest_of(std::to_string(size), digest);
}

}  // namespace

std::vector<fs::path> model_files(const std::string& model) {
  std::error_code error;
  if (fs::is_regular_file(model, error)) return {model};
  std::vector<fs::path> files;
  const auto add = [&](const fs::directory_entry& entry) {
    if (belongs_to_model(entry.path()) && entry.is_regular_file(error)) files.push_back(entry);
  };
  for (const fs::directory_entry& entry : fs::directory_iterator(model, error)) {
    add(entry);
    // The folders in which sentence-transformers keeps its modules.
    const std::string name = entry.path().filename();
    if (!name.ends_with("_Pooling") && !name.ends_with("_Dense")) continue;
    for (const fs::directory_entry& inner : fs::directory_iterator(entry, error)) add(inner);
  }
  std::ranges::sort(files);
  return files;
}

std::string model_identity(const std::string& model) {
  const std::vector<fs::path> files = model_files(model);
  if (files.empty()) return model;
  Digest digest = digest_of("");
  for (const fs::path& file : files) digest = sample_file(file, digest);
  return fmt::format("files {:08x}", digest);
}

}  // namespace paceline::batch
