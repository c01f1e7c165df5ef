#include "engine/prefix_names.h"

#include <algorithm>
#include <set>

#include "cache/prefix_index.h"
#include "formats/gguf/file.h"
#include "formats/safetensors.h"
#include "options/precisions.h"
#include "support/error.h"

namespace paceline {
namespace {

// Builds between two releases have the same version, and may yet compute or lay out a block
// differently. What two tokens leave in an empty block shows most such changes.
void add_sample(Model& model, disk::Fields& fields) {
  constexpr int kTokens = 2;
  const CacheLayout& layout = model.cache_layout();
  GroupBlocks blocks;
  blocks.fill({0});
  for (int position = 0; position < std::min(kTokens, model.limits().context); ++position) {
    const TokenId token = model.vocabulary() / (position + 2);
    Batch batch(layout);
    batch.add_sequence(blocks, position, {&token, 1});
    model.forward(batch);
  }
  for (int group = 0; group < layout.size(); ++group) {
    fields.add(fmt::format("{} {}", layout[group].window, layout[group].block_bytes));
    for (const std::span<std::byte> piece : model.block_memory(group, 0)) {
      const disk::Checksum checksum = disk::checksum_of(piece, {});
      fields.add(std::span(checksum));
    }
    model.edit_cache(group, {.discards = {0}});
  }
}

}  // namespace

disk::Digest digest_of_files(const std::filesystem::path& model) {
  std::set<std::filesystem::path> files;
  if (gguf::is_model_file(model)) {
    for (const std::string& part : gguf::part_names(model)) files.insert(part);
  } else if (path_exists(model / kShardIndexFile)) {
    files = {model / "config.json", model / kShardIndexFile};
    for (const auto& [tensor, shard] : read_shard_index(model / kShardIndexFile))
      files.insert(model / shard);
  } else {
    files = {model / "config.json", model / kWeightsFile};
  }
  disk::Fields fields;
  for (const std::filesystem::path& file : files) fields.add_file(file);
  return fields.digest();
}

disk::Digest digest_of_engine(const disk::Digest& files, const Tuning& tuning,
                              const Backend& backend, Model& model) {
  const std::string machine = backend.description();
  disk::Fields fields;
  fields.add(std::span(files))
      .add(PACELINE_VERSION)
      .add(name_of(tuning.weights))
      .add(name_of(tuning.kv_type))
      .add(std::to_string(model.limits().context))
      .add(machine.substr(0, machine.find(',')));  // Without the number of threads.
  add_sample(model, fields);
  return fields.digest();
}

std::vector<disk::Digest> name_prefixes(const disk::Digest& engine, const Adapter* adapter,
                                        const std::string& salt, std::span<const TokenId> prompt) {
  disk::Digest name = disk::Fields()
                          .add(std::span(engine))
                          .add(adapter == nullptr ? "" : adapter->fingerprint)
                          .add(salt)
                          .digest();
  std::vector<disk::Digest> names(full_blocks(prompt));
  for (std::size_t index = 0; index < names.size(); ++index) {
    const auto tokens = prompt.subspan(index * kBlockTokens, kBlockTokens);
    names[index] = name = disk::Fields().add(std::span(name)).add(tokens).digest();
  }
  return names;
}

}  // namespace paceline
