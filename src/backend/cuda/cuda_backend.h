#pragma once

#include <memory>

#include "backend/backend.h"

namespace paceline {

/// Runs on the first card that CUDA_VISIBLE_DEVICES shows. Throws if there is none that fits.
std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options);

}  // namespace paceline
