#pragma once

#include <string>
#include <vector>

#include "model/architecture.h"

namespace paceline {

/// One of the tensors whose outputs make a matrix's.
struct Part {
  TensorName name;
  int outputs = 0;
  /// If not 0, each run of this many outputs is stored with its two halves interleaved.
  int interleaved = 0;
  RowSlice slice;  ///< If only some of its outputs are meant.
  /// In any other, a gated matrix's two parts alternate by row.
  StackForm form = StackForm::plain;
};

using Parts = std::vector<Part>;

/// A tensor that has `groups` times pieces of these sizes, as one part for each kind of piece.
Parts unzipped(const TensorName& name, int groups, const std::vector<int>& sizes);

/// The first columns of some rows, and their place in the log of a pass's guesses.
struct GuessLog {
  RowsId rows;
  int width = 0;
  int column = 0;
};

struct Linear {
  MatrixId weights;
  VectorId bias;
};

/// The product that ends a block, and the rows that the block leaves its input in.
struct OutputLinear {
  Linear linear;
  RowsId input;
  RowsId logit_rows_of_input;
};

/// How a block says what it needs. It keeps the ids, and finds the things by them in a Forward.
class Declarations {
 public:
  /// Tensors' names get `prefix` in front.
  Declarations(Architecture& architecture, std::string prefix, int layer, int layers);

  int hidden_size() const { return architecture_.hidden_size; }
  bool is_gguf() const { return architecture_.is_gguf; }
  int layer() const { return layer_; }
  int layers() const { return layers_; }

  /// `layouts` are the ways in which it may be stored, and `spec` says the rest.
  MatrixId matrix(const std::vector<Parts>& layouts, int inputs, MatrixSpec spec = {});
  /// A bias has its weights' name, with "bias" for "weight".
  Linear linear(const Parts& parts, int inputs, bool biased, MatrixSpec spec = {});
  OutputLinear output(const TensorName& name, int inputs, bool biased, MatrixSpec spec = {});
  // These two give none for a name that is empty.
  VectorId vector(const TensorName& name, const std::vector<std::int64_t>& shape,
                  decltype(VectorSpec::change) change = nullptr);
  VectorId norm(const TensorName& name, int size);

  /// Tensors of one shape, by their names in this checkpoint's format, joined end to end.
  VectorId vectors(const std::vector<std::string>& names, const std::vector<std::int64_t>& shape,
                   decltype(VectorSpec::change) change);
  /// The weights of a norm that has none of its own.
  VectorId ones(int size);
  /// A tensor of the whole model's, with a row for each token. It is never loaded.
  TableId table(const TensorName& name, int width);
  void ignore(const TensorName& name) { architecture_.ignored.insert(prefix_ + choose(name)); }
  Sublayer sublayer(const SublayerPlan& plan);
  /// For tensors whose names have no layer in them. `prefix` is what transformers puts in front.
  Declarations whole_model(const std::string& prefix) const {
    Declarations whole(architecture_, is_gguf() ? "" : prefix, layer_, layers_);
    whole.transformers_prefix_ = prefix;
    return whole;
  }

  RowsId rows(const RowsSpec& spec);
  /// Rows that hold the first layer's input throughout a pass.
  RowsId embedded() { return architecture_.embedded = rows({"embedded", hidden_size()}); }
  RopeId rope(const RopeConfig& config);
  KvId keys_and_values(const KvSpec& spec);
  StateId state(const StatePart& part);
  GuessLog log(RowsId rows, int width);
  void need(Feature feature) { architecture_.features.insert(feature); }

  MatrixId last_output() const { return last_output_; }

 private:
  const std::string& choose(const TensorName& name) const {
    return architecture_.is_gguf ? name.gguf : name.transformers;
  }
  TensorSpecs tensors_of(const Parts& parts, int inputs) const;

  Architecture& architecture_;
  std::string prefix_;
  std::string transformers_prefix_;
  int layer_;
  int layers_;
  MatrixId last_output_;
};

/// For a block that is made from its spec and a layer's declarations.
template <class Kind, class Spec>
BlockMaker maker_of(const Spec& spec) {
  return [spec](Declarations& declare) { return std::make_unique<Kind>(spec, declare); };
}

}  // namespace paceline
