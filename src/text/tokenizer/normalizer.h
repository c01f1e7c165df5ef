#pragma once

#include <string>
#include <variant>
#include <vector>

#include "support/unicode.h"
#include "text/marked_text.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"

namespace paceline {

/// Rewrites text before it is split into words. What comes from a user's bytes is the user's.
struct Normalizer {
  struct Lowercase {};
  struct Prepend {
    std::string prefix;
  };
  struct Replace {
    Pattern pattern;
    std::string content;
  };
  struct Strip {
    bool left;
    bool right;
  };
  /// BERT's: drops control characters, and makes all white space a plain space.
  struct Clean {};
  /// BERT's: makes a word of each Chinese character.
  struct SpaceIdeographs {};
  struct DropNonspacingMarks {};
  using Step = std::variant<NormalForm, Lowercase, Prepend, Replace, Strip, Clean, SpaceIdeographs,
                            DropNonspacingMarks, CharacterMap>;

  MarkedText apply(MarkedText text) const;

  std::vector<Step> steps;
};

}  // namespace paceline
