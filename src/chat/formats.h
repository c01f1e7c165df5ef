#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// How each family of models writes calls and thinking. One entry gives both the parser
// (reply_parser.h) and the grammar (reply_grammar.h).

namespace paceline::chat {

/// The ways to write one marker, the usual one first.
using Spellings = std::vector<std::string>;

/// In a marker, stands for an id that the model makes up, and that nobody reads.
inline constexpr char kCallIdMark = '*';

struct ArgumentSyntax {
  enum class Style {
    json,
    python,  ///< city="Oslo", hot=True   The closing parenthesis is theirs.
    gemma,   ///< {city:QUOTEOsloQUOTE,hot:true}
    tags,    ///< Raw text between delimiters, which only the tool's schema gives a type.
  };

  Style style = Style::json;
  std::string before_key;
  std::string before_value;
  std::string after_value;
  Style values = Style::json;  ///< Of `tags`, for all but strings. It may be `python`.
  std::string open_quote;      ///< Of a raw string. In `tags`, a string may do without.
  std::string close_quote;
  bool has_raw_lines = false;  ///< Of `python`: line breaks stand in strings as they are.
};

/// Calls come in groups:
///
///     group = open lead call (separator call)... close
///     call  = before_name NAME after_name ARGUMENTS after_arguments
///
/// The blanks of a marker may be left out, except in `open`, `separator` and the arguments.
struct CallFormat {
  std::string_view name;
  Spellings open;  ///< An empty one counts only at the start of an answer.
  std::string lead;
  Spellings before_name = {""};
  Spellings after_name = {""};
  ArgumentSyntax arguments;
  Spellings after_arguments = {""};
  std::optional<std::string> separator;  ///< Unset if a group holds one call.
  std::string close;
  std::optional<std::string> between_groups;  ///< Unset if a reply holds one group.
  std::string handover;                       ///< What the model writes to wait for the results.
  std::string_view id_pattern = "[A-Za-z0-9]{9}";
  /// Text by which to know a template that shows tools, but leaves past calls out.
  std::string_view hint;
  bool is_common = false;  ///< Models that were taught another form slip into this one.
};

struct ThinkingFormat {
  std::string open;
  std::string close;
  std::string after_close;
  std::string before_answer;
  Spellings silent;  ///< Markers that are no part of the answer's text.
};

/// The first is for templates that have no form of their own.
std::span<const CallFormat> call_formats();
std::span<const ThinkingFormat> thinking_formats();

}  // namespace paceline::chat
