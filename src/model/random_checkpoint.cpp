#include "model/random_checkpoint.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/sampling.h"
#include "base/half.h"
#include "model/tensors.h"

namespace paceline {
namespace {

class RandomCheckpoint final : public Checkpoint {
 public:
  RandomCheckpoint(ModelConfig config, std::uint64_t seed) : config_(std::move(config)) {
    const OuterSpec outer = outer_tensors(config_);
    TensorSpecs specs = {outer.embedding.weights.front(), outer.final_norm};
    if (!config_.tied_embeddings) specs.push_back(outer.head.weights.front());
    for (int layer = 0; layer < config_.layers; ++layer) {
      const LayerSpec parts = layer_tensors(config_, layer);
      std::ranges::copy(parts.vectors(), std::back_inserter(specs));
      for (const MatrixSpec* matrix : parts.matrices()) {
        std::ranges::copy(matrix->weights, std::back_inserter(specs));
      }
    }

    std::int64_t largest = 0;
    for (const TensorSpec& spec : specs) {
      largest = std::max(largest, spec.shape[0] * (spec.shape.size() == 1 ? 1 : spec.shape[1]));
    }
    // Products have a standard deviation of about 1.5, so attention is far from uniform.
    const float range = 2.6F / std::sqrt(static_cast<float>(config_.hidden_size));
    matrices_ = uniform(seed, largest + specs.size() * kShift, -range, range);
    norms_ =
        uniform(~seed, std::max(config_.hidden_size, config_.head_size) + specs.size() * kShift,
                0.5F, 1.5F);

    for (const TensorSpec& spec : specs) {
      const std::uint16_t* const start =
          (spec.name.ends_with("norm.weight") ? norms_ : matrices_).data() +
          tensors_.size() * kShift;
      tensors_[spec.name] = {ElementType::bf16, spec.shape,
                             reinterpret_cast<const std::byte*>(start)};
    }
  }

  std::string name() const override { return "the random model"; }
  const ModelConfig& config() const override { return config_; }

  std::optional<TensorView> find(const std::string& tensor) const override {
    const auto found = tensors_.find(tensor);
    if (found == tensors_.end()) return std::nullopt;
    return found->second;
  }

 private:
  /// How far each tensor starts after the one before.
  static constexpr std::size_t kShift = 101;

  static std::vector<std::uint16_t> uniform(std::uint64_t seed, std::size_t count, float low,
                                            float high) {
    std::vector<std::uint16_t> values(count);
    std::uint64_t state = mix_bits(seed);
    for (std::uint16_t& value : values) {
      const auto bits = static_cast<std::int32_t>(mix_bits(state += kGoldenGamma) >> 40);
      value = float_to_bf16(low + (high - low) * 0x1p-24F * static_cast<float>(bits));
    }
    return values;
  }

  ModelConfig config_;
  std::vector<std::uint16_t> matrices_;
  std::vector<std::uint16_t> norms_;
  std::map<std::string, TensorView> tensors_;
};

}  // namespace

std::unique_ptr<Checkpoint> make_random_checkpoint(const ModelConfig& config, std::uint64_t seed) {
  return std::make_unique<RandomCheckpoint>(config, seed);
}

}  // namespace paceline
