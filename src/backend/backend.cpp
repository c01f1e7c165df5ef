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

std::string_view describe(Feature feature) {
  switch (feature) {
    case Feature::coded_weights:
      return "q4 weights, or weights kept as stored";
    case Feature::experts:
      return "a mixture of experts";
    case Feature::cache_groups:
      return "a cache with groups";
  }
  return {};
}

}  // namespace paceline
