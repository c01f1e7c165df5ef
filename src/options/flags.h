#pragma once

#include <string>
#include <string_view>

#include "options/option.h"

// How an option looks on a command line, for the command's help and for the manual.

namespace paceline {

struct FlagText {
  std::string name;          ///< Such as "--top-k".
  std::string value;         ///< What its value is called. Empty if it takes none.
  std::string help;          ///< The option's, turned round for a `--no-` flag.
  std::string default_text;  ///< Empty if it goes without saying.
};

/// `initial` is the member's value in a struct that nobody has changed.
FlagText describe_flag(const OptionSpec& spec, const OptionValue& initial);

/// The option's value once its flag has been given with `text`. A `file_text` is given the file's
/// contents. Throws as the readers in parsing.h do, and leaves the range to `check_value`.
OptionValue parse_flag(const OptionSpec& spec, std::string_view text, const OptionValue& initial,
                       OptionValue before);

}  // namespace paceline
