#include "model/layers/two_way_attention.h"

#include <cmath>

#include "model/forward.h"
#include "support/error.h"

namespace paceline {
namespace {

class EncoderAttention final : public Block {
 public:
  EncoderAttention(const TwoWayAttentionSpec& spec, Declarations& declare)
      : spec_(spec.heads), reach_(spec.reach), norms_(spec.norms, declare) {
    const int size = spec_.head_size;
    if (size > TwoWayAttention::kLargestHead) {
      fail(ErrorKind::bad_model, "an encoder's heads may have a size of up to {}, but have {}",
           TwoWayAttention::kLargestHead, size);
    }
    declare.need(Feature::encoders);
    Parts parts = spec.qkv;
    int width = (spec_.query_heads + 2 * spec_.kv_heads) * size;
    if (spec.has_f32_values) {
      f32_values_ = declare.linear({parts.back()}, declare.hidden_size(), spec_.qkv_bias,
                                   {.precision = MatrixSpec::Precision::f32});
      values_ = declare.rows({"values", parts.back().outputs});
      width -= parts.back().outputs;
      parts.pop_back();
    }
    qkv_ = declare.linear(parts, declare.hidden_size(), spec_.qkv_bias);
    heads_ = declare.rows({"heads", width});
    if (spec_.head_norms) {
      query_norm_ = declare.norm({"self_attn.q_norm.weight"}, size);
      key_norm_ = declare.norm({"self_attn.k_norm.weight"}, size);
    }
    if (spec_.rope) rope_ = declare.rope(*spec_.rope);
    output_ = declare.output(spec.output, spec_.query_heads * size, spec_.output_bias);
  }

  void run(Forward& forward) const override {
    norms_.project_input(forward, qkv_, heads_);
    if (values_) norms_.project_input(forward, f32_values_, values_);
    forward.backend().attend_both_ways(
        forward.pass(),
        {.heads = forward[heads_],
         .values = values_ ? forward[values_] : nullptr,
         .query_heads = spec_.query_heads,
         .kv_heads = spec_.kv_heads,
         .head_size = spec_.head_size,
         .rotations = forward[rope_],
         .query_norm = forward[query_norm_],
         .key_norm = forward[key_norm_],
         .norm_epsilon = forward.norm_epsilon(),
         .scale = spec_.scale.value_or(1 / std::sqrt(static_cast<float>(spec_.head_size))),
         .reach = reach_,
         .output = forward[output_.input]});
    norms_.project_output(forward, output_);
  }

 private:
  AttentionSpec spec_;
  int reach_;
  BlockNorms norms_;
  Linear qkv_;
  RowsId heads_;
  Linear f32_values_;
  RowsId values_;
  VectorId query_norm_;
  VectorId key_norm_;
  RopeId rope_;
  OutputLinear output_;
};

}  // namespace

BlockMaker two_way_attention(const TwoWayAttentionSpec& spec) {
  return maker_of<EncoderAttention>(spec);
}

}  // namespace paceline
