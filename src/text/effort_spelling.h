#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "paceline/types.h"
#include "text/jinja/template.h"

namespace paceline {

/// The variables by which one template is told how hard to think. They are found by trying them.
class EffortSpelling {
 public:
  /// Renders a small chat with these further variables; nothing if the template refuses.
  using Trial = FunctionRef<std::optional<std::string>(const jinja::Variables&)>;

  EffortSpelling() = default;
  EffortSpelling(std::string_view source, Trial trial);

  /// Asks for the nearest level that the template knows.
  jinja::Variables variables(ReasoningEffort effort) const;
  bool can_turn_off() const;

  struct Word {
    std::string_view text;
    int level;  ///< That of its ReasoningEffort.
  };

 private:
  std::vector<std::string> switches_;
  std::vector<Word> words_;  ///< The values of `reasoning_effort`.
};

}  // namespace paceline
