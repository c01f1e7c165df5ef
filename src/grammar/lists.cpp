#include "grammar/lists.h"

#include <algorithm>
#include <map>

namespace paceline::grammar {

int add_list(Nfa& nfa, int from, const List& list, const ListSyntax& syntax) {
  const int end = nfa.add_beside(from);
  auto missing = std::ranges::count_if(list.entries, &Entry::required);
  if (missing == 0 && list.least == 0) nfa.link(from, end);
  if (list.most == 0) return end;

  // Where the next entry, or a later one, may begin, by how many have been written. Without an
  // upper limit, counts from `least` up are all alike; so most lists have just one such state.
  using StateByCount = std::map<int, int>;
  StateByCount due = {{0, nfa.add_after(from)}};
  const auto state_in = [&](StateByCount& states, int count) {
    if (list.most == kUnbounded) count = std::min(count, list.least);
    const auto [entry, is_new] = states.try_emplace(count);
    if (is_new) entry->second = nfa.add_beside(from);
    return entry->second;
  };
  for (const Entry& entry : list.entries) {
    StateByCount next_due;
    missing -= entry.required ? 1 : 0;
    // An entry that repeats adds greater counts to `due`, which this loop then meets in turn.
    for (const auto& [count, state] : due) {
      if (!entry.required) nfa.link(state, state_in(next_due, count));
      if (entry.repeats && count < list.least) continue;
      const int done = nfa.add_beside(from);
      for (const Entry::Form& form : entry.forms) {
        nfa.link(syntax.add_entry(state, entry, form), done);
      }
      if (missing == 0 && count + 1 >= list.least) nfa.link(done, end);
      if (count + 1 == list.most) continue;
      const int separated = syntax.add_separator(done);
      nfa.link(separated, state_in(entry.repeats ? due : next_due, count + 1));
    }
    due = std::move(next_due);
  }
  return end;
}

}  // namespace paceline::grammar
