#pragma once

#include <vector>

#include "paceline/types.h"

namespace paceline {

/// One part of what a tokenizer makes of a text, or of a pair of them.
struct FramePart {
  static constexpr TokenId kFirstText = -1;
  static constexpr TokenId kSecondText = -2;

  TokenId token = 0;       ///< A special token, or one of the two above.
  bool is_second = false;  ///< Whether its token type is that of the second text.
};

using Frame = std::vector<FramePart>;

}  // namespace paceline
