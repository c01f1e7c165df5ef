#pragma once

#include <cstdint>

#include "base/element_type.h"

namespace paceline {

/// The codebook of an IQ2 or IQ3 format. An entry holds the codes of four magnitudes in the low
/// nibbles of its bytes, and in IQ2 those of four more in the high nibbles.
const std::uint32_t* codebook_of(ElementType type);

}  // namespace paceline
