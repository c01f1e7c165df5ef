#pragma once

#include <memory>

#include "backend/backend.h"

namespace paceline {

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options);

}  // namespace paceline
