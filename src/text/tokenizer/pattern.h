#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace paceline {

/// What a tokenizer searches text for. May be used from any thread.
class Pattern {
 public:
  using Visit = FunctionRef<void(std::size_t begin, std::size_t end, bool is_match)>;

  static Pattern literal(std::string text);
  /// In the dialect of the tokenizers library, which is Oniguruma's. Throws Error if the source is
  /// malformed or would mean something else here.
  static Pattern regex(std::string_view source);

  /// Visits the matches in valid UTF-8, and the gaps between them, in order.
  void partition(std::string_view text, Visit visit) const;

 private:
  struct Compiled;

  std::string literal_;
  std::shared_ptr<const Compiled> regex_;
};

}  // namespace paceline
