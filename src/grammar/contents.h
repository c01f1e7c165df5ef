#pragma once

#include <vector>

#include "grammar/shapes.h"

// What an array or an object may hold, whatever syntax it is written in. Where a keyword needs more
// memory than an automaton has, these plans allow only what is sure to be valid.
namespace paceline::grammar {

/// Something that may come at one point in a list.
struct Entry {
  struct Form {
    const Dfa* keys;  ///< Null for an array's item.
    Schemas value;
  };

  std::vector<Form> forms;
  std::string name;  ///< The key, if it `is_named`.
  bool is_named = false;
  bool required = false;
  /// It may come again and again, but only once the list is long enough, as a key that is written
  /// twice counts once.
  bool repeats = false;
};

/// Entries that come in this order, from `least` to `most` of them.
struct List {
  std::vector<Entry> entries;
  int least = 0;
  int most = kUnbounded;
};

List members_of(const Shape& shape, Shapes& shapes, Workspace& workspace);

struct Items {
  int least = 0;
  int most = kUnbounded;
  std::vector<Schemas> by_position;  ///< The last stands for all later ones too.
  /// If not empty, it replaces `by_position`: each of these values may come once.
  std::vector<Schemas> distinct;
};

Items items_of(const Shape& shape, Shapes& shapes, Workspace& workspace);

}  // namespace paceline::grammar
