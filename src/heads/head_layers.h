#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "heads/head.h"
#include "model/transformer.h"

// What the kinds of head are built of.

namespace paceline {

struct Affine {
  std::unique_ptr<Matrix> weights;
  std::unique_ptr<Vector> bias;  ///< Or none.
};

struct HeadMlp {
  Affine gate_up;
  Affine down;
  Gate gate = Gate::silu;
};

/// A linear layer's name, before ".weight" and ".bias".
struct Module {
  std::string name;
  int outputs = 0;
};

/// For a matrix whose inputs have a few huge channels, which would magnify the errors of 4 bits.
inline WeightType at_least_q8(WeightType type) {
  return type == WeightType::q4 ? WeightType::q8 : type;
}

/// Refuses a back end that cannot store keys and values apart from attending to them.
void require_host_cache(const HeadParts& parts, std::string_view kind);
/// A pass has either new true tokens, or guesses and their roots.
bool has_guesses(const Batch& batch);
/// The blocks of a row's sequence.
std::span<const BlockId> table_of(const Batch& batch, const Batch::Row& row);
float usual_scale(const AttentionSpec& spec);

/// Cuts and packs a head's tensors.
class HeadLoader {
 public:
  explicit HeadLoader(const HeadParts& parts) : parts_(parts) {}

  std::vector<float> floats(const std::string& name, int size) const;
  std::unique_ptr<Vector> vector(const std::string& name, int size) const;
  std::unique_ptr<Matrix> matrix(const std::vector<TensorView>& tensors,
                                 Fusion fusion = Fusion::stacked) const;

  std::unique_ptr<Matrix> precise_matrix(const TensorView& tensor) const;
  // A checkpoint says only by its tensors whether it has these.
  std::unique_ptr<Vector> optional_vector(const std::string& name, int size) const;
  std::unique_ptr<Vector> bias(const std::vector<Module>& modules) const;
  Affine affine(const std::vector<Module>& modules, int inputs,
                Fusion fusion = Fusion::stacked) const;
  HeadMlp mlp(const std::string& prefix, int width, const MlpSpec& spec) const;

  // The copies that these make last as long as the loader.
  TensorView columns(const TensorView& matrix, int first, int count);
  TensorView rows(const TensorView& matrix, std::span<const TokenId> indices);

 private:
  const HeadParts& parts_;
  std::vector<std::vector<std::byte>> copies_;
};

/// One matrix product, from rows on the host.
class Dense {
 public:
  Dense(Backend& backend, const TensorView& weights, WeightType type, int rows,
        std::unique_ptr<Vector> bias = nullptr);

  /// `input` has a row for each of the batch's.
  void apply(const Batch& batch, std::span<const float> input, std::span<float> output);

 private:
  Backend& backend_;
  std::unique_ptr<Matrix> weights_;
  std::unique_ptr<Vector> bias_;
  std::unique_ptr<Rows> input_;
  std::unique_ptr<Rows> output_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> no_picks_;
};

/// `fc`, which takes all the features.
Dense feature_projection(const HeadParts& parts, int width);

/// The back end's operations, with a head's epsilon.
class HeadSteps {
 public:
  static constexpr bool kAdd = true;
  /// Each list of operations needs a Pass of its own, and so a name.
  struct Name {
    std::string_view purpose;
    int index = 0;
  };

  HeadSteps(Backend& backend, const PassLimits& limits, float norm_epsilon)
      : backend_(backend), limits_(limits), epsilon_(norm_epsilon) {}

  void run(const Batch& batch, Name name, FunctionRef<void()> operations);

  // These are called from inside `run`. A norm may be null.
  Pass& pass() const { return *pass_; }
  void project(const Rows& input, const Vector* norm, const Matrix& weights, Rows& output, int rows,
               bool accumulate = false, const Vector* bias = nullptr) const;
  void project(const Rows& input, const Vector* norm, const Affine& affine, Rows& output, int rows,
               bool accumulate = false) const;
  /// The first half of an MLP.
  void widen(const Rows& input, const Vector* norm, const HeadMlp& mlp, Rows& output,
             int rows) const;
  void scale(Rows& values, const Vector* norm, float factor, int rows) const;
  void add_normed(const Rows& input, const Vector& norm, Rows& sum, int rows) const;

 private:
  Backend& backend_;
  PassLimits limits_;
  float epsilon_;
  std::unique_ptr<Picks> no_picks_ = backend_.make_picks();
  std::map<std::pair<std::string_view, int>, std::unique_ptr<Pass>> passes_;
  Pass* pass_ = nullptr;
};

/// RoPE's cosines and sines for the rows of a batch.
class HeadRotations {
 public:
  HeadRotations(Backend& backend, const RopeConfig& rope, int context, int rows);

  void compute(const HeadSteps& steps, int rows);
  const Rows* rows() const { return rows_.get(); }

 private:
  Backend& backend_;
  float magnitude_;
  std::unique_ptr<Vector> frequencies_;
  std::unique_ptr<Rows> rows_;
};

/// Lists the best of a head's logits, as the tokens that they stand for.
class HeadRanker {
 public:
  explicit HeadRanker(Backend& backend) : backend_(backend), picks_(backend_.make_picks()) {}

  const Picks& picks() const { return *picks_; }
  std::span<const Pick> rank(const Rows& logits, int rows, int count,
                             std::span<const TokenId> tokens);

 private:
  Backend& backend_;
  std::unique_ptr<Picks> picks_;
  std::vector<Draw> draws_;
  std::vector<Pick> renamed_picks_;
  std::vector<RankedToken> renamed_tokens_;
};

}  // namespace paceline
