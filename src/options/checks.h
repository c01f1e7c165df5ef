#pragma once

#include <string_view>

#include "options/tables.h"

// Every way into the engine makes these checks, so all give the same errors. None needs a model.

namespace paceline {

/// Below this temperature the likeliest token is always taken.
inline constexpr float kGreedyBelow = 1e-5F;

/// Throws an Error that starts with `name`, for a value that `spec` does not allow.
void check_value(std::string_view name, const OptionSpec& spec, const OptionValue& value);

/// Whether a request could give this value for the sampling option `name`.
bool is_in_sampling_range(std::string_view name, double value);

// Each checks every row of its table, and then the options that bear on each other.
void check_sampling_params(const SamplingParams& params);
void check_engine_options(const EngineOptions& options);
void check_pooling_params(const PoolingParams& params);

/// `max_tokens`, or kNoLimit where that is unset or -1.
int token_limit(const SamplingParams& params);

}  // namespace paceline
