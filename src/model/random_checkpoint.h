#pragma once

#include <cstdint>
#include <memory>

#include "formats/checkpoint.h"
#include "model/architecture.h"

namespace paceline {

/// Seeded bf16 weights of any shape, for tests and benchmarks. Tensors overlap in one buffer, so an
/// 8B model takes little more host memory than its largest matrix.
std::unique_ptr<Checkpoint> make_random_checkpoint(const Architecture& architecture,
                                                   std::uint64_t seed);

}  // namespace paceline
