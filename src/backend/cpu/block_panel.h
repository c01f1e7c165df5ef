#pragma once

#include <cstddef>

#include "backend/cpu/layout.h"

// One output's weights in one of GGUF's formats, to and from a panel as BlockLayout describes it.

namespace paceline::cpu {

/// Fills a column with a stored row, whose values it keeps exactly.
void repack_column(ElementType type, const std::byte* row, int blocks, std::byte* panel,
                   int column);

void unpack_column(ElementType type, const std::byte* panel, int blocks, int column,
                   float* weights);

}  // namespace paceline::cpu
