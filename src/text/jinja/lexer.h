#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline::jinja {

struct Token {
  enum class Kind {
    text,
    print_open,  ///< {{
    tag_open,    ///< {%
    close,       ///< }} or %}
    name,
    symbol,
    string,
    integer,
    real,
    end,
  };

  Kind kind;
  std::string text;  ///< A string's escapes are resolved.
  int line;
};

/// Drops comments, and white space as `-`, trim_blocks and lstrip_blocks ask. The last token is
/// `end`. Keeps `line` at the line being read, for the message of any Error.
std::vector<Token> lex(std::string_view source, int& line);

}  // namespace paceline::jinja
