#include "model/layers/latent_attention.h"

#include <cmath>

#include "model/forward.h"

namespace paceline {
namespace {

/// To the back end it is attention with one cached head, which holds the turned part of the key and
/// then the latent. The value has zeros in place of the turned part.
class LatentAttention final : public Block {
 public:
  LatentAttention(const LatentAttentionSpec& spec, Declarations& declare)
      : spec_(spec),
        turned_(spec.rope.size),
        width_(turned_ + spec.latent_size),
        cache_(declare.keys_and_values({1, width_})),
        rope_(declare.rope(spec.rope)) {
    declare.need(Feature::head_steps);
    const int hidden = declare.hidden_size();
    const auto turned_first = [&](const TensorName& name, int heads, int others) {
      const Parts parts = unzipped(name, heads, {others, turned_});
      Part turned = parts[1];
      turned.interleaved = spec.interleaved ? turned_ : 0;
      return Parts{turned, parts[0]};
    };
    query_down_ = declare.linear(
        {{{"self_attn.q_a_proj.weight", "attn_q_a.weight"}, spec.query_rank}}, hidden, false);
    query_norm_ =
        declare.norm({"self_attn.q_a_layernorm.weight", "attn_q_a_norm.weight"}, spec.query_rank);
    query_up_ = declare.matrix(
        {turned_first({"self_attn.q_b_proj.weight", "attn_q_b.weight"}, spec.heads, spec.key_size)},
        spec.query_rank);
    latent_down_ =
        declare.linear(turned_first({"self_attn.kv_a_proj_with_mqa.weight", "attn_kv_a_mqa.weight"},
                                    1, spec.latent_size),
                       hidden, false);
    latent_norm_ = declare.norm({"self_attn.kv_a_layernorm.weight", "attn_kv_a_norm.weight"},
                                spec.latent_size);
    declare_heads(declare);
    output_ = declare.output({"self_attn.o_proj.weight", "attn_output.weight"},
                             spec.heads * spec.value_size, false);

    low_queries_ = declare.rows({"low queries", spec.query_rank});
    queries_ = declare.rows({"heads", spec.heads * (turned_ + spec.key_size)});
    latents_ = declare.rows({"latents", width_});
    absorbed_ = declare.rows({"absorbed heads", (spec.heads + 2) * width_});
    mixed_ = declare.rows({"mixed latents", spec.heads * width_});
  }

  void run(Forward& forward) const override {
    absorb_queries(forward);
    place_latents(forward);
    const auto heads_from = [&](int first) {
      return ProjectedHeads{forward[absorbed_], first, forward[rope_]};
    };
    const KvWrite write{heads_from(spec_.heads), forward[cache_].kv};
    forward.backend().attend(forward.pass(),
                             {.queries = heads_from(0),
                              .query_heads = spec_.heads,
                              .cache = write.cache,
                              .scale = 1 / std::sqrt(static_cast<float>(spec_.key_size + turned_)),
                              .output = forward[mixed_],
                              .write = &write});
    forward.backend().project_heads(forward.pass(), {{forward[mixed_], turned_, width_},
                                                     &forward[values_],
                                                     {forward[output_.input], 0, spec_.value_size},
                                                     forward.row_count()});
    forward.project_output(output_);
  }

 private:
  static constexpr float kEpsilon = 1e-6F;  // transformers gives these norms no other.

  /// transformers has one matrix for all the heads' keys and values, and GGUF a stack for each.
  void declare_heads(Declarations& declare) {
    const int period = spec_.key_size + spec_.value_size;
    Part keys{{"self_attn.kv_b_proj.weight", "attn_k_b.weight"}, spec_.latent_size};
    Part values{{"self_attn.kv_b_proj.weight", "attn_v_b.weight"}, spec_.value_size};
    if (!declare.is_gguf()) {
      keys.slice = {period, 0, spec_.key_size};
      keys.form = StackForm::joined_transposed;
      values.slice = {period, spec_.key_size, spec_.value_size};
      values.form = StackForm::joined;
    }
    const MatrixSpec bank{.precision = MatrixSpec::Precision::at_least_q8,
                          .bank = spec_.heads,
                          .chosen = spec_.heads};
    keys_ = declare.matrix({{keys}}, spec_.key_size, bank);
    values_ = declare.matrix({{values}}, spec_.latent_size, bank);
  }

  void absorb_queries(Forward& forward) const {
    const int rows = forward.row_count();
    forward.project_input(query_down_, low_queries_);
    forward.backend().project(forward.pass(), {.input = forward[low_queries_],
                                               .norm = forward[query_norm_],
                                               .norm_epsilon = kEpsilon,
                                               .weights = forward[query_up_].front().get(),
                                               .output = forward[queries_],
                                               .rows = rows});
    forward.backend().norm_heads(forward.pass(), {.input = {forward[queries_], 0, turned_},
                                                  .output = {forward[absorbed_], 0, width_},
                                                  .heads = spec_.heads,
                                                  .width = turned_,
                                                  .rows = rows});
    forward.backend().project_heads(forward.pass(),
                                    {{forward[queries_], spec_.heads * turned_, spec_.key_size},
                                     &forward[keys_],
                                     {forward[absorbed_], turned_, width_},
                                     rows});
  }

  void place_latents(Forward& forward) const {
    forward.project_input(latent_down_, latents_);
    const auto place = [&](int from, int to, int width, VectorId norm) {
      forward.backend().norm_heads(forward.pass(), {{forward[latents_], from},
                                                    {forward[absorbed_], to},
                                                    1,
                                                    width,
                                                    forward[norm],
                                                    kEpsilon,
                                                    forward.row_count()});
    };
    const int key = spec_.heads * width_;
    place(0, key, turned_, {});
    place(turned_, key + turned_, spec_.latent_size, latent_norm_);
    place(turned_, key + width_ + turned_, spec_.latent_size, latent_norm_);
  }

  LatentAttentionSpec spec_;
  int turned_;
  int width_;  ///< Of the cached head.
  KvId cache_;
  RopeId rope_;
  Linear query_down_;
  VectorId query_norm_;
  MatrixId query_up_;
  Linear latent_down_;
  VectorId latent_norm_;
  MatrixId keys_;
  MatrixId values_;
  OutputLinear output_;
  RowsId low_queries_;
  RowsId queries_;  ///< Each head's turned part, and then each one's other part.
  RowsId latents_;
  RowsId absorbed_;  ///< The queries, the key and the value.
  RowsId mixed_;
};

}  // namespace

BlockMaker latent_attention(const LatentAttentionSpec& spec) {
  return maker_of<LatentAttention>(spec);
}

}  // namespace paceline
