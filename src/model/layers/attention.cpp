#include "model/layers/attention.h"

#include <cmath>

#include "model/forward.h"

namespace paceline {
namespace {

class SelfAttention final : public Block {
 public:
  SelfAttention(const AttentionSpec& spec, Declarations& declare)
      : query_heads_(spec.query_heads),
        scale_(spec.scale.value_or(1 / std::sqrt(static_cast<float>(spec.head_size)))),
        writes_(!spec.borrowed_cache),
        cache_(writes_ ? declare.keys_and_values(
                             {spec.kv_heads, spec.head_size, spec.window, spec.qkv_bias})
                       : KvId{*spec.borrowed_cache}) {
    const int queries = spec.query_heads * spec.head_size;
    const int keys = writes_ ? spec.kv_heads * spec.head_size : 0;
    const int interleaved = spec.interleaved_in_gguf && declare.is_gguf() ? spec.head_size : 0;
    Parts apart = {{{"self_attn.q_proj.weight", "attn_q.weight"}, queries, interleaved},
                   {{"self_attn.k_proj.weight", "attn_k.weight"}, keys, interleaved},
                   {{"self_attn.v_proj.weight", "attn_v.weight"}, keys}};
    const Parts fused = {{{"self_attn.qkv_proj.weight", "attn_qkv.weight"}, queries + 2 * keys}};
    if (!writes_) {
      for (const TensorName& name : {apart[1].name, apart[2].name, key_norm()})
        declare.ignore(name);
      apart.resize(1);
    } else if (spec.values_from_keys) {
      apart[2] = apart[1];
    }
    if (spec.gated) {
      const Parts halves =
          unzipped(apart[0].name, spec.query_heads, {spec.head_size, spec.head_size});
      apart[0] = halves[0];
      apart.push_back(halves[1]);
    } else if (spec.head_gates) {
      apart.push_back({{"self_attn.g_proj.weight", "attn_gate.weight"}, spec.query_heads});
    }
    const int gates = spec.gated ? queries : spec.head_gates ? spec.query_heads : 0;
    if (gates > 0) {
      declare.need(Feature::gating);
      gating_ = {.first_gate = queries + 2 * keys, .shared_by = spec.gated ? 0 : spec.head_size};
    }
    qkv_ = declare.linear(spec.fused ? fused : apart, declare.hidden_size(), spec.qkv_bias,
                          {.adaptable = true});
    heads_ = declare.rows({"heads", queries + 2 * keys + gates});
    declare_norms(spec, declare);
    if (spec.sinks) {
      declare.need(Feature::sinks);
      sinks_ = declare.vector({"self_attn.sinks", "attn_sinks.weight"}, {spec.query_heads});
    }
    if (spec.rope) rope_ = declare.rope(*spec.rope);
    if (spec.rope && spec.rope->query_growth > 0) {
      declare.need(Feature::query_growth);
      growth_ = {spec.rope->query_growth, spec.rope->original_context};
    }
    output_ = declare.output({"self_attn.o_proj.weight", "attn_output.weight"}, queries,
                             spec.output_bias, {.adaptable = true});
  }

  void run(Forward& forward) const override {
    forward.project_input(qkv_, heads_);
    for (const auto& [norm, first, width] : whole_norms_) {
      const HeadColumns all{forward[heads_], first};
      forward.backend().norm_heads(forward.pass(), {all, all, 1, width, forward[norm],
                                                    forward.norm_epsilon(), forward.row_count()});
    }
    const auto heads_from = [&](int first, VectorId norm) {
      return ProjectedHeads{forward[heads_], first, forward[rope_], forward[norm],
                            forward.norm_epsilon()};
    };
    const auto& [cache, window] = forward[cache_];
    const KvWrite write{heads_from(query_heads_, key_norm_), cache, forward[value_norm_]};
    forward.backend().attend(forward.pass(), {.queries = heads_from(0, query_norm_),
                                              .query_heads = query_heads_,
                                              .cache = cache,
                                              .scale = scale_,
                                              .window = window,
                                              .output = forward[output_.input],
                                              .write = writes_ ? &write : nullptr,
                                              .sinks = forward[sinks_],
                                              .growth = growth_});
    if (std::optional<Gating> gating = gating_) {
      gating->values = forward[output_.input];
      gating->gates = forward[heads_];
      gating->rows = forward.row_count();
      forward.backend().gate(forward.pass(), *gating);
    }
    forward.project_output(output_);
  }

 private:
  struct WholeNorm {
    VectorId weights;
    int first_column;
    int width;
  };

  static TensorName key_norm() { return {"self_attn.k_norm.weight", "attn_k_norm.weight"}; }

  void declare_norms(const AttentionSpec& spec, Declarations& declare) {
    const TensorName query_norm = {"self_attn.q_norm.weight", "attn_q_norm.weight"};
    if (spec.head_norms) {
      query_norm_ = declare.norm(query_norm, spec.head_size);
      if (writes_) key_norm_ = declare.norm(key_norm(), spec.head_size);
    }
    if (spec.whole_norms) {
      declare.need(Feature::head_steps);
      const int queries = spec.query_heads * spec.head_size;
      const int keys = spec.kv_heads * spec.head_size;
      whole_norms_ = {{declare.norm(query_norm, queries), 0, queries},
                      {declare.norm(key_norm(), keys), queries, keys}};
    }
    if (spec.value_norm) {
      declare.need(Feature::value_norms);
      value_norm_ = declare.ones(spec.head_size);
    }
  }

  int query_heads_;
  float scale_;
  bool writes_;
  KvId cache_;
  Linear qkv_;
  RowsId heads_;                  ///< Of the queries, the keys, the values and any gates.
  std::optional<Gating> gating_;  ///< Without its rows.
  std::vector<WholeNorm> whole_norms_;
  QueryGrowth growth_;
  VectorId query_norm_;
  VectorId key_norm_;
  VectorId value_norm_;
  VectorId sinks_;
  RopeId rope_;
  OutputLinear output_;
};

}  // namespace

BlockMaker attention(const AttentionSpec& spec) { return maker_of<SelfAttention>(spec); }

}  // namespace paceline
