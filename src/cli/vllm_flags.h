#pragma once

#include "cli/options.h"

namespace paceline::cli {

/// vLLM's flags, so that its command lines run as they are.
Options vllm_flags(ModelArguments& model);

}  // namespace paceline::cli
