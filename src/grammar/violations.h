#pragma once

#include "grammar/shapes.h"

namespace paceline::grammar {

/// Ways to fail a test: a value of any one of these schemas is sure to. They need not cover every
/// value that fails.
struct Violations {
  Schemas natural;
  Schemas last_resorts;  ///< They add a key that the shape does not know.
};

Violations violations_of(const Schema& test, const Shape& shape, Workspace& workspace);

}  // namespace paceline::grammar
