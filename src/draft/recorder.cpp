#include "draft/recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/half.h"
#include "draft/budget.h"
#include "support/error.h"

namespace paceline {
namespace {

struct RecordedTensor {
  const char* name;
  const char* type;
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

/// As safetensors. `metadata` holds the members of a JSON object of strings.
void write_recording(const std::filesystem::path& path, std::span<const RecordedTensor> tensors,
                     const std::string& metadata = {}) {
  std::string header = fmt::format(R"({{"__metadata__":{{{}}})", metadata);
  std::size_t offset = 0;
  for (const auto& [name, type, shape, bytes] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                          type, fmt::join(shape, ","), offset, offset + bytes.size());
    offset += bytes.size();
  }
  header += '}';
  header.resize(round_up(header.size(), sizeof(std::uint64_t)), ' ');

  const std::filesystem::path partial = path.native() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  const std::uint64_t header_size = header.size();
  file.write(reinterpret_cast<const char*>(&header_size), sizeof header_size);
  file << header;
  for (const RecordedTensor& tensor : tensors)
    file.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(partial, path, error);
  if (!file || error) fail(ErrorKind::io, "cannot write {}", path.native());
}

void append_as_bf16(std::span<const float> values, std::vector<std::uint16_t>& halves) {
  std::ranges::transform(values, std::back_inserter(halves), float_to_bf16);
}

/// A matrix with a row for each token, as the back end has rounded it.
std::vector<std::uint16_t> unpack_table(Backend& backend, const Matrix& table,
                                        const Outline& outline) {
  constexpr int kRows = 256;
  const auto pass = backend.make_pass({kRows, kRows});
  const auto no_picks = backend.make_picks();
  const auto rows = backend.make_rows(kRows, outline.hidden_size);
  const std::vector<BlockId> blocks(kRows / kBlockTokens);
  Batch batch(1);
  std::vector<TokenId> tokens;
  std::vector<float> values;
  std::vector<std::uint16_t> halves;
  halves.reserve(static_cast<std::size_t>(outline.vocabulary) * outline.hidden_size);
  for (int first = 0; first < outline.vocabulary; first += kRows) {
    tokens.resize(std::min(kRows, outline.vocabulary - first));
    std::iota(tokens.begin(), tokens.end(), first);
    batch.clear();
    batch.add_sequence(blocks, 0, tokens);
    backend.run(*pass, batch, *no_picks, [&] { backend.embed(*pass, table, *rows); });
    values.resize(tokens.size() * outline.hidden_size);
    backend.read_rows(*rows, values);
    append_as_bf16(values, halves);
  }
  return halves;
}

class Recorder final : public Drafter {
 public:
  Recorder(std::shared_ptr<const FeatureStore> features, std::filesystem::path folder)
      : features_(std::move(features)), folder_(std::move(folder)), row_(features_->width()) {}

  // A sequence may have given up its blocks by the time that it is released.
  void propose(Budget& budget) override {
    for (const SequenceView& sequence : budget.sequences()) keep_up(sequence);
  }

  void release(const SequenceView& sequence) override {
    const std::int64_t length = keep_up(sequence);
    const std::vector<std::uint16_t> states = std::move(states_.extract(sequence.id).mapped());
    const RecordedTensor tensors[] = {
        {"tokens", "I32", {length}, as_bytes(sequence.tokens.first(length))},
        {"states", "BF16", {length, features_->width()}, as_bytes(std::span(states))}};
    write_recording(
        folder_ / fmt::format("{}-{}.safetensors", sequence.noise.seed, sequence.noise.choice),
        tensors, fmt::format(R"("prompt_length":"{}")", sequence.prompt_length));
  }

 private:
  /// Returns how many tokens have their states.
  int keep_up(const SequenceView& sequence) {
    std::vector<std::uint16_t>& states = states_[sequence.id];
    auto position = static_cast<int>(states.size() / row_.size());
    for (; position < sequence.computed; ++position) {
      features_->read(slot_of(sequence.blocks, position), row_);
      append_as_bf16(row_, states);
    }
    return position;
  }

  std::shared_ptr<const FeatureStore> features_;
  std::filesystem::path folder_;
  std::vector<float> row_;
  std::unordered_map<SequenceId, std::vector<std::uint16_t>> states_;
};

}  // namespace

std::shared_ptr<FeatureStore> make_recorded_features(const Architecture& target) {
  // The paper's choice, moved inside a model that is too shallow for it.
  const int count = target.layer_count();
  std::vector layers{2, count / 2, count - 3};
  for (int& layer : layers) layer = std::clamp(layer, 0, count - 1);
  layers.push_back(count);
  return std::make_shared<FeatureStore>(std::move(layers), target.hidden_size,
                                        /*every_output=*/true);
}

void record_model(Backend& backend, const Weights& weights, const FeatureStore& features,
                  int context, const std::filesystem::path& folder) {
  const Architecture& model = weights.architecture;
  const std::vector<std::int64_t> shape{model.vocabulary, model.hidden_size};
  const auto embedding = unpack_table(backend, *weights.embedding, model);
  std::vector<RecordedTensor> tensors{{"embedding", "BF16", shape, as_bytes(std::span(embedding))}};
  std::vector<std::uint16_t> head;
  if (weights.head != weights.embedding) {
    head = unpack_table(backend, *weights.head, model);
    tensors.push_back({"lm_head", "BF16", shape, as_bytes(std::span(head))});
  }
  write_recording(
      folder / "target.safetensors", tensors,
      fmt::format(R"("layers":"{}","context":"{}","logit_divisor":"{}","logit_cap":"{}")",
                  fmt::join(features.layers(), " "), context, model.logit_divisor,
                  model.logit_cap));
}

std::unique_ptr<Drafter> make_recorder(std::shared_ptr<const FeatureStore> features,
                                       std::filesystem::path folder) {
  return std::make_unique<Recorder>(std::move(features), std::move(folder));
}

}  // namespace paceline
