#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/context.h"
#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace paceline::jinja {

/// Of brackets, blocks and chained filters or lookups, all counted together.
inline constexpr int kMaxNesting = 100;

class TokenStream {
 public:
  /// Keeps `line` at the next token's.
  TokenStream(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& take();
  std::size_t position() const { return next_; }
  /// Whether a name stands among the tokens taken since `position`.
  bool has_passed(std::string_view name, std::size_t position) const;

  /// Whether the token is this name or symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const std::string& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void refuse(std::string_view expected) const;

  DepthGuard nest() { return {depth_, kMaxNesting, "the template is"}; }

 private:
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int& line_;
  int depth_ = 0;
};

/// Recursive descent, with a method for each of Jinja's levels of precedence, loosest first.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  /// An expression, or a tuple without brackets. A loop's items leave `if` to the loop.
  Expression tuple(bool allows_conditional = true);
  Expression expression();
  /// What `for` and `set` assign to.
  Expression target();
  /// One filter, after its `|`.
  Expression filter(Expression subject);
  /// A list of arguments, after its `(`.
  void add_arguments(std::vector<Expression>& operands);

 private:
  using Level = Expression (ExpressionParser::*)();
  using Spellings = std::initializer_list<std::pair<std::string_view, Operator>>;

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression postfixed(Expression owner);
  Expression primary();

  Expression chain(Expression::Kind kind, Level operand, Spellings spellings);
  Expression logical_chain(Expression::Kind kind, Level operand, std::string_view word);
  Expression test(Expression subject);
  Expression subscript(Expression owner);
  Expression bracketed();
  Expression argument();
  Expression single_target();
  /// Parses items with commas between, up to and including `closing`.
  void items_until(std::string_view closing, FunctionRef<void()> parse_item);

  TokenStream& tokens_;
};

}  // namespace paceline::jinja
