#include "backend/backend.h"

#include "support/error.h"

namespace paceline {
namespace {

[[noreturn]] void lacks(const Backend& backend, std::string_view operation) {
  fail(ErrorKind::device, "the back end ({}) has no {}", backend.description(), operation);
}

}  // namespace

void Backend::store_kv(Pass& /*pass*/, const KvWrite& /*write*/) { lacks(*this, "store_kv"); }
void Backend::route(Pass& /*pass*/, const Routing& /*routing*/) { lacks(*this, "route"); }
void Backend::mix_experts(Pass& /*pass*/, const ExpertMix& /*mix*/) { lacks(*this, "mix_experts"); }
void Backend::discard_kv(KvStore& /*kv*/, BlockId /*block*/) { lacks(*this, "discard_kv"); }
void Backend::gate(Pass& /*pass*/, const Gating& /*gating*/) { lacks(*this, "gate"); }
void Backend::look_up(Pass& /*pass*/, const Lookup& /*lookup*/) { lacks(*this, "look_up"); }
void Backend::soft_cap(Pass& /*pass*/, Rows& /*rows*/, int /*count*/, float /*limit*/) {
  lacks(*this, "soft_cap");
}
void Backend::copy_columns(Pass& /*pass*/, const ColumnCopy& /*copy*/) {
  lacks(*this, "copy_columns");
}
void Backend::norm_heads(Pass& /*pass*/, const HeadNorm& /*norm*/) { lacks(*this, "norm_heads"); }
void Backend::project_heads(Pass& /*pass*/, const HeadProjection& /*projection*/) {
  lacks(*this, "project_heads");
}
void Backend::run_selective_scan(Pass& /*pass*/, const SelectiveScan& /*scan*/) {
  lacks(*this, "selective scan");
}
void Backend::convolve(Pass& /*pass*/, const Convolution& /*convolution*/) {
  lacks(*this, "convolve");
}
void Backend::run_delta_rule(Pass& /*pass*/, const DeltaRule& /*rule*/) {
  lacks(*this, "delta rule");
}
std::unique_ptr<LowRank> Backend::load_low_rank(const Matrix& /*base*/,
                                                const LowRankFactors& /*factors*/) {
  lacks(*this, "adapters");
}
std::span<std::byte> Backend::kv_memory(KvStore& /*kv*/, BlockId /*block*/) {
  lacks(*this, "kv_memory");
}
std::span<std::byte> Backend::state_memory(StateStore& /*states*/, BlockId /*block*/) {
  lacks(*this, "state_memory");
}
void Backend::layer_norm(Pass& /*pass*/, const LayerNorming& /*norming*/) {
  lacks(*this, "layer_norm");
}
void Backend::attend_both_ways(Pass& /*pass*/, const TwoWayAttention& /*attention*/) {
  lacks(*this, "attention both ways");
}
std::size_t Backend::state_bytes(const StateShape& /*shape*/) const { lacks(*this, "states"); }
std::unique_ptr<StateStore> Backend::make_state_store(const StateShape& /*shape*/) {
  lacks(*this, "states");
}
void Backend::edit_states(StateStore& /*states*/, const CacheEdits& /*edits*/) {
  lacks(*this, "states");
}
std::unique_ptr<Matrix> Backend::select_outputs(const Matrix& /*matrix*/,
                                                std::span<const int> /*runs*/) {
  lacks(*this, "select_outputs");
}

std::string_view describe(Feature feature) {
  switch (feature) {
    case Feature::coded_weights:
      return "q4 weights, weights kept as stored, or a checkpoint in FP8";
    case Feature::experts:
      return "a mixture of experts";
    case Feature::recurrence:
      return "recurrent layers";
    case Feature::gating:
      return "gated outputs";
    case Feature::lookups:
      return "embeddings for each layer";
    case Feature::value_norms:
      return "a norm on attention's values";
    case Feature::learned_scales:
      return "a scale for each layer";
    case Feature::sinks:
      return "attention sinks";
    case Feature::soft_cap:
      return "capped logits";
    case Feature::adapters:
      return "LoRA adapters";
    case Feature::host_cache:
      return "prefixes on disk";
    case Feature::squared_relu:
      return "the squared ReLU";
    case Feature::head_steps:
      return "latent attention, or norms across heads";
    case Feature::query_growth:
      return "queries that grow with their position";
    case Feature::encoders:
      return "embedding and reranking";
    case Feature::cache_groups:
      return "a cache with groups";
  }
  return {};
}

}  // namespace paceline
