#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "formats/rope_config.h"

// A model as data. It is an embedding, a list of layers and a head, and a layer is a few blocks on
// one residual stream. Each block declares what it needs, and those needs gather in flat lists. So
// the code that loads weights, or sizes memory, knows no kind of block.

namespace paceline {

class Declarations;
class Forward;
struct PoolingSpec;

/// One kind of mixer or feed-forward, in one layer. The kinds are in model/layers.
class Block {
 public:
  virtual ~Block() = default;
  /// Reads the sublayer's input, and gives its output, through `forward`.
  virtual void run(Forward& forward) const = 0;
  /// A block with a state advances it by guesses of the last pass, from what it logged of them.
  virtual void replay(Forward& /*forward*/) const {}
};

using BlockMaker = std::function<std::unique_ptr<Block>(Declarations&)>;

/// A tensor's name within its layer, in transformers and in GGUF. Either may have none.
struct TensorName {
  std::string transformers;
  std::string gguf;
};

/// residual += scale * output_norm(block(norm(residual))).
struct SublayerPlan {
  BlockMaker block;
  TensorName norm;
  TensorName output_norm;  ///< Usually none.
  float scale = 1;
};

/// One that has no block is left out.
struct LayerPlan {
  SublayerPlan mixer;
  SublayerPlan feed_forward;
  std::vector<SublayerPlan> further;  ///< Usually none.
};

/// Where a tensor's name would have `usual`, a family's has `own`.
struct Respelling {
  std::string usual;
  std::string own;
};

/// What a model has outside its layers, and what they all share.
struct Outline {
  std::string family;
  bool is_gguf = false;  ///< Which of their names the tensors have.
  int vocabulary = 0;
  int hidden_size = 0;
  int max_context = 0;
  int usual_context = 0;  ///< If not 0, the limit that it has unless another is asked for.
  float norm_epsilon = 1e-6F;
  float norm_offset = 0;  ///< transformers adds it to every norm's weights. GGUF has it added.
  bool tied_embeddings = false;
  float embedding_scale = 1;
  float logit_divisor = 1;
  float logit_cap = 0;                  ///< If not 0, logits are bent by tanh to stay within it.
  std::vector<Respelling> respellings;  ///< Made in order.
  bool has_spare_layer = false;  ///< Whether GGUF holds one more, which predicts further tokens.
};

/// Of each `period` rows of a tensor, `count` from `first` on. With no period, all its rows.
struct RowSlice {
  int period = 0;
  int first = 0;
  int count = 0;
};

/// How a stack of matrices lies in its file.
enum class StackForm {
  plain,
  transposed,   ///< Each matrix has a row for each input.
  mxfp4_apart,  ///< Its codes are the bytes of NAME_blocks, and its exponents those of NAME_scales.
  joined,       ///< It is one matrix, of which each member has a period of the slice.
  joined_transposed,
};

struct TensorSpec {
  std::string name;
  std::vector<std::int64_t> shape;
  int interleaved_rows = 0;  ///< As in TensorView.
  RowSlice slice;
  StackForm form = StackForm::plain;
  std::string adapted_as;  ///< Its name in transformers, which adapters use whatever the format.

  std::int64_t rows() const {
    return slice.period == 0 || form != StackForm::plain ? shape[0]
                                                         : shape[0] / slice.period * slice.count;
  }
};

/// Tensors that are joined end to end.
using TensorSpecs = std::vector<TensorSpec>;

struct MatrixSpec {
  enum class Precision {
    usual,
    at_least_q8,  ///< Its rounding errors cost the most, for its size.
    f32,
  };

  /// The ways in which a checkpoint may store it. The first whose first tensor is there is taken.
  std::vector<TensorSpecs> layouts;
  Fusion fusion = Fusion::stacked;
  Precision precision = Precision::usual;
  /// If not 0, it is a bank of so many matrices, of which a row uses `chosen`. A name with "{}" in
  /// it stands for each one's own tensor, and any other for a stack of them all.
  int bank = 0;
  int chosen = 1;
  /// Whether its block applies adapters to it, and its rows and columns are in transformers' order.
  bool adaptable = false;
};

/// The name of one matrix's own tensor in a bank. Any other name stays as it is.
std::string member_name(std::string name, int member);

/// Its values are (stored + offset) / divisor, and then whatever `change` makes of those.
struct VectorSpec {
  TensorSpecs tensors;
  float offset = 0;
  float divisor = 1;
  std::function<void(std::vector<float>& values)> change;
};

/// Working memory. Blocks that ask for the same share it, since they run one after the other.
struct RowsSpec {
  std::string purpose;
  int width = 0;
  int per_row = 1;  ///< How many it has for each row of a batch.
  bool only_logit_rows = false;

  bool operator==(const RowsSpec&) const = default;
};

/// What one layer of attention caches.
struct KvSpec {
  int heads = 0;
  int head_size = 0;
  int window = 0;       ///< If not 0, the most positions that a token sees, its own included.
  bool biased = false;  ///< Whether its keys have a large constant part.
};

/// A place in one of Architecture's lists, or none.
template <class Spec>
struct Id {
  int index = -1;
  explicit operator bool() const { return index >= 0; }
};

using MatrixId = Id<MatrixSpec>;
using VectorId = Id<VectorSpec>;
using RowsId = Id<RowsSpec>;
using RopeId = Id<RopeConfig>;
using KvId = Id<KvSpec>;
using TableId = Id<TensorSpec>;
using StateId = Id<StatePart>;

struct Sublayer {
  std::shared_ptr<const Block> block;
  VectorId norm;
  VectorId output_norm;
  float scale = 1;

  /// Whether the block's output can go straight onto the residual.
  bool adds_directly() const { return !output_norm && scale == 1; }
};

struct Layer {
  Sublayer mixer;  ///< It may have no block.
  std::vector<Sublayer> rest;
};

/// Where a few layers that are no whole model have their tensors.
struct Stem {
  std::string layer_prefix;  ///< What comes before a layer's number.
  int first_layer = 0;
  TensorName final_norm;
};

struct Architecture : Outline {
  Architecture(const Outline& outline, std::span<const LayerPlan> plans);
  /// Layers that borrow a model's embedding and head, and so have none.
  Architecture(Outline outline, std::span<const LayerPlan> plans, const Stem& stem);

  int layer_count() const { return static_cast<int>(layers.size()); }

  MatrixSpec embedding;
  std::vector<Layer> layers;
  VectorId final_norm;  ///< With the logits' divisor in it.
  MatrixSpec head;
  /// The kind of layer that its checkpoints may hold one more of, to draft with.
  std::optional<LayerPlan> prediction_layer;
  /// Set if it gives a vector for a text, and no logits. It then has no `embedding` or `head`.
  std::shared_ptr<PoolingSpec> pooling;

  // What the layers have declared, in the order in which they use it.
  std::vector<MatrixSpec> matrices;
  std::vector<VectorSpec> vectors;
  std::vector<TensorSpec> tables;  ///< These stay in their files.
  std::vector<RowsSpec> rows;
  std::vector<RopeConfig> ropes;
  std::vector<KvSpec> keys_and_values;
  std::vector<StatePart> states;
  int log_width = 0;  ///< How many floats the layers log of each guess.
  RowsId embedded;    ///< A copy of the first layer's input, if a block has asked for one.
  std::set<Feature> features;
  std::set<std::string> ignored;  ///< Tensors that a checkpoint may hold in vain.

  /// The last mixer's output. From this matrix on, only the rows that want logits are computed.
  MatrixId last_mixed;

 private:
  void respell();
};

}  // namespace paceline
