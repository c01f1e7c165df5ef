#pragma once

#include <cstdint>

#include "options/option.h"
#include "paceline/engine.h"
#include "paceline/request.h"

namespace paceline {

// The limits that the engine also sizes things by.
inline constexpr int kMaxChoices = 128;
inline constexpr int kMaxDraftTokens = 128;
inline constexpr std::int64_t kMaxPoolTokens = std::int64_t{1} << 30;  // A Slot has 31 bits.

inline constexpr std::string_view kReasoningEfforts[] = {"none", "low", "medium", "high", "xhigh"};

/// Every member but `constraint` and `thinking`, which are structures.
OptionTable<SamplingParams> sampling_table();
/// Every member but `own_thread` and `reporter`, which are for the calling program to set.
OptionTable<EngineOptions> engine_table();
/// Every member but `document`, which is an input.
OptionTable<PoolingParams> pooling_table();

}  // namespace paceline
