#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "grammar/contents.h"
#include "grammar/markers.h"

namespace paceline::grammar {

/// The syntax in which a value is written. All but JSON write only objects.
struct Style {
  enum class Kind {
    json,    ///< On one line, with at most one space after each comma and colon.
    gemma,   ///< {key:<|"|>text<|"|>}
    python,  ///< key="text", other=[True]
    tags,    ///< Each key and value between the delimiters below, and strings as they are.
  };

  Kind kind = Kind::json;
  std::string before_key;
  std::string before_value;  ///< Not empty, nor is `after_value`.
  std::string after_value;
  std::string separator;
  Kind values = Kind::json;  ///< Of all but strings.
  std::string open_quote;    ///< A string may be in quotes, if there are any.
  std::string close_quote;
  Place single_quotes = Place::single_quoted;  ///< Of Python's arguments.
};

/// Adds to an automaton the ways to write the values of schemas. Strings, arrays and objects are
/// rules, each built once however often it is used. That is also what lets a schema refer to
/// itself.
class ValueSyntax {
 public:
  ValueSyntax(Nfa& nfa, Shapes& shapes, Workspace& workspace, const TokenIndex& tokens)
      : nfa_(nfa), shapes_(shapes), workspace_(workspace), tokens_(tokens) {}

  /// Returns the state after the value.
  int add(int from, const Schema& schema, const Style& style);

 private:
  using Kind = Style::Kind;
  struct Unbuilt {
    Nfa::Rule rule;
    const Shape* shape;
    Kind kind;
    Items items;  ///< Of an array.
  };

  int add_arguments(int from, const Shape& shape, const Style& style);
  int add_tagged_value(int from, const Schemas& schemas, const Style& style);
  int add_bare_key(int from, const Entry& entry, const Dfa& keys, Kind kind);

  int add_value(int from, const Schemas& schemas, Kind kind,
                Place single_quotes = Place::single_quoted);
  void add_unless_string(int from, const Shape& shape, Kind kind, int to);
  void add_python_constants(int from, const Shape& shape, int to);
  int add_separator(int from, Symbol separator, Kind kind);
  void add_quoted(int from, const Dfa& contents, int most, Place place, int to);
  void add_raw(int from, const Shape& shape, const std::string& open, const std::string& close,
               int to, const std::string& excluded = {});

  Nfa::Rule container(Symbol opener, const Shape& shape, Kind kind);
  void build_array(const Unbuilt& array);
  void build_set(const Unbuilt& array);
  void build_object(const Unbuilt& object);

  Nfa& nfa_;
  Shapes& shapes_;
  Workspace& workspace_;
  const TokenIndex& tokens_;
  /// Numbers the kinds of raw string, by their delimiter and what else they may not hold.
  std::map<std::pair<std::string, std::string>, int> closers_;
  std::map<std::tuple<Nfa::RuleKind, const Dfa*, int>, Nfa::Rule> strings_;
  std::map<std::tuple<Symbol, Kind, Schemas>, Nfa::Rule> containers_;
  std::vector<Unbuilt> unbuilt_;
};

}  // namespace paceline::grammar
