#include "model/layers/layer_embedding.h"

#include <cmath>
#include <numbers>

#include "model/forward.h"

namespace paceline {
namespace {

class LayerEmbedding final : public Block {
 public:
  LayerEmbedding(int size, Declarations& declare)
      : size_(size), hidden_size_(declare.hidden_size()), first_column_(declare.layer() * size) {
    declare.need(Feature::gating);
    const int all = declare.layers() * size;
    Declarations model = declare.whole_model("model.");
    table_ = model.table({"embed_tokens_per_layer.weight", "per_layer_token_embd.weight"}, all);
    const Part own{.name = {"per_layer_model_projection.weight", "per_layer_model_proj.weight"},
                   .outputs = all,
                   .slice = {all, first_column_, size}};
    projection_ = model.matrix({{own}}, hidden_size_, {.adaptable = true});
    norm_ = model.norm({"per_layer_projection_norm.weight", "per_layer_proj_norm.weight"}, size);

    const Parts gate = {{{"per_layer_input_gate.weight", "inp_gate.weight"}, size}};
    gate_ = declare.linear(gate, hidden_size_, false, {.adaptable = true});
    output_ = declare.output({"per_layer_projection.weight", "proj.weight"}, size, false,
                             {.adaptable = true});
    embedded_ = declare.embedded();
    addend_ = declare.rows({"addend", size});
  }

  void run(Forward& forward) const override {
    mix(forward);
    OutputLinear output = output_;
    output.input = forward.follow(output.input, output.logit_rows_of_input);
    forward.project_input(gate_, addend_);
    forward.backend().gate(forward.pass(), {.values = forward[output.input],
                                            .gates = forward[addend_],
                                            .rows = forward.row_count(),
                                            .activation = Activation::gelu});
    forward.project_output(output);
  }

 private:
  /// (norm(projection / sqrt(hidden_size)) + table * sqrt(size)) / sqrt(2), for the whole batch.
  void mix(Forward& forward) const {
    constexpr float kHalfPower = 1 / std::numbers::sqrt2_v<float>;
    Backend& backend = forward.backend();
    Rows* const addend = forward[addend_];
    Rows* const mixed = forward[output_.input];
    const int rows = forward.batch_rows();
    backend.project(forward.pass(),
                    {.input = forward[embedded_],
                     .weights = forward[projection_].front().get(),
                     .output = addend,
                     .rows = rows,
                     .low_ranks = forward.low_ranks(projection_, /*whole_batch=*/true)});
    // A norm undoes any factor of its input, but for the epsilon.
    const float epsilon = forward.norm_epsilon() * static_cast<float>(hidden_size_);
    backend.scale(forward.pass(), {.input = addend,
                                   .norm = forward[norm_],
                                   .norm_epsilon = epsilon,
                                   .factor = kHalfPower,
                                   .output = mixed,
                                   .rows = rows});
    backend.look_up(forward.pass(), {forward[table_], first_column_, addend});
    backend.scale(forward.pass(), {.input = addend,
                                   .factor = kHalfPower * std::sqrt(static_cast<float>(size_)),
                                   .output = mixed,
                                   .accumulate = true,
                                   .rows = rows});
  }

  int size_;
  int hidden_size_;
  int first_column_;
  TableId table_;
  MatrixId projection_;
  VectorId norm_;
  Linear gate_;
  OutputLinear output_;
  RowsId embedded_;
  RowsId addend_;
};

}  // namespace

BlockMaker layer_embedding(int size) { return maker_of<LayerEmbedding>(size); }

}  // namespace paceline
