#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/pattern.h"

namespace paceline {

/// Cuts text into words, which merges never cross. Each step works on the pieces of the one before.
struct PreTokenizer {
  /// What becomes of the matches.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };
  struct Split {
    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;
  };
  /// For pieces that do not start with it already.
  struct AddPrefix {
    std::string prefix;
    bool only_at_start = false;
  };
  struct ReplaceSpaces {
    std::string replacement;
  };
  struct ToByteAlphabet {};
  using Step = std::variant<Split, AddPrefix, ReplaceSpaces, ToByteAlphabet>;

  /// `at_start` says that nothing, not even an added token, came before this text.
  void split(std::string_view text, bool at_start, FunctionRef<void(std::string_view)> emit) const;

  std::vector<Step> steps;
};

}  // namespace paceline
