#include "backend/backend.h"

#include "support/error.h"

namespace paceline {

void Backend::scale(Pass& /*pass*/, const Scaling& /*scaling*/) {
  fail(ErrorKind::device, "the back end ({}) cannot scale rows", description());
}

void Backend::mix_experts(Pass& /*pass*/, const ExpertMix& /*mix*/) {
  fail(ErrorKind::device, "the back end ({}) cannot mix experts", description());
}

}  // namespace paceline
