#pragma once

#include "base/function_ref.h"
#include "grammar/contents.h"

namespace paceline::grammar {

/// How a list is written. Each adds its part after a state, and returns the state after that.
struct ListSyntax {
  FunctionRef<int(int from, const Entry& entry, const Entry::Form& form)> add_entry;
  FunctionRef<int(int from)> add_separator;
};

/// Adds every selection of the list's entries that it allows, and returns the state after them.
int add_list(Nfa& nfa, int from, const List& list, const ListSyntax& syntax);

}  // namespace paceline::grammar
