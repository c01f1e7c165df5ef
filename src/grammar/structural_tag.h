#pragma once

#include <string_view>

#include "grammar/value_syntax.h"

namespace paceline::grammar {

inline constexpr std::size_t kMaxStructuralTagBytes = std::size_t{2} << 20;

/// What a constraint is built with.
struct Builders {
  const TokenIndex& tokens;
  Workspace& workspace;
  Shapes& shapes;
  Nfa& nfa;
  ValueSyntax& values;
  /// Whether schemas that are not strict are worth a try, or stand for any object.
  bool tries_loose_schemas;
};

/// Adds the outputs that a structural tag describes, and returns the state after them. Throws an
/// Error that names what is wrong, and where.
int add_structural_tag(int from, std::string_view source, const Builders& builders);

}  // namespace paceline::grammar
