#include "model/random_checkpoint.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "backend/sampling.h"
#include "base/half.h"

namespace paceline {
namespace {

class RandomCheckpoint final : public Checkpoint {
 public:
  RandomCheckpoint(const Architecture& architecture, std::uint64_t seed) {
    TensorSpecs specs = architecture.embedding.layouts.front();
    if (!architecture.tied_embeddings) specs.push_back(architecture.head.layouts[0][0]);
    for (const VectorSpec& vector : architecture.vectors) {
      std::ranges::copy(vector.tensors, std::back_inserter(specs));
    }
    for (const MatrixSpec& matrix : architecture.matrices) {
      for (int member = 0; member < std::max(matrix.bank, 1); ++member) {
        for (const TensorSpec& tensor : matrix.layouts.front()) {
          specs.push_back({member_name(tensor.name, member), tensor.shape});
        }
      }
    }

    std::int64_t largest = 0;
    std::int64_t longest = 0;
    for (const TensorSpec& spec : specs) {
      largest = std::max(largest, std::reduce(spec.shape.begin(), spec.shape.end(), std::int64_t{1},
                                              std::multiplies()));
      longest = std::max(longest, spec.shape.front());
    }
    // Products have a standard deviation of about 1.5, so attention is far from uniform.
    const float range = 2.6F / std::sqrt(static_cast<float>(architecture.hidden_size));
    matrices_ = uniform(seed, largest + specs.size() * kShift, -range, range);
    norms_ = uniform(~seed, longest + specs.size() * kShift, 0.5F, 1.5F);

    for (const TensorSpec& spec : specs) {
      const std::uint16_t* const start =
          (spec.name.ends_with("norm.weight") ? norms_ : matrices_).data() +
          tensors_.size() * kShift;
      tensors_[spec.name] = {ElementType::bf16, spec.shape,
                             reinterpret_cast<const std::byte*>(start)};
    }
  }

  std::string name() const override { return "the random model"; }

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

  std::vector<std::uint16_t> matrices_;
  std::vector<std::uint16_t> norms_;
  std::map<std::string, TensorView> tensors_;
};

}  // namespace

std::unique_ptr<Checkpoint> make_random_checkpoint(const Architecture& architecture,
                                                   std::uint64_t seed) {
  return std::make_unique<RandomCheckpoint>(architecture, seed);
}

}  // namespace paceline
