#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace paceline::batch {

/// The keys that an answer under a schema may have. With none, the answer is one column.
struct AnswerKeys {
  std::vector<std::string> names;
  /// How many of them, from the first, stand in the schema's own `properties`. Release 0.1 gave a
  /// column only to those.
  std::size_t own = 0;
};

/// `schema` is JSON.
AnswerKeys find_answer_keys(std::string_view schema);

}  // namespace paceline::batch
