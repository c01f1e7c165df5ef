#include "text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "support/unicode.h"
#include "text/jinja/expression_parser.h"

namespace paceline::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  /// Stops at the name of one of the `closers`; with none, at the end of the template.
  Body statements(std::initializer_list<std::string_view> closers) {
    const DepthGuard guard = tokens_.nest();
    Body body;
    while (tokens_.peek().kind != Token::Kind::end) {
      const Token& token = tokens_.take();
      const auto is_next = [&](std::string_view name) { return tokens_.at(name); };
      if (token.kind == Token::Kind::tag_open &&
          std::any_of(closers.begin(), closers.end(), is_next)) {
        return body;
      }
      Statement& statement = body.emplace_back(Statement{Kind::print, token.line});
      if (token.kind == Token::Kind::text) {
        statement.expressions.push_back({.value = Value::string(token.text)});
        continue;
      }
      if (token.kind == Token::Kind::tag_open) {
        tag(statement);
      } else {
        statement.expressions.push_back(expressions_.tuple());
      }
      tokens_.expect(Token::Kind::close, "the end of the tag");
    }
    if (closers.size() > 0) tokens_.refuse(fmt::format("`{}`", *closers.begin()));
    return body;
  }

 private:
  using Kind = Statement::Kind;

  void tag(Statement& statement) {
    const std::string& name = tokens_.expect(Token::Kind::name, "a tag's name");
    if (name == "if") return branch(statement);
    if (name == "for") return loop(statement);
    if (name == "set") return assignment(statement);
    if (name == "macro") return macro(statement);
    if (name == "call") return call_block(statement);
    if (name == "with") return with(statement);
    if (name == "filter") {
      statement.kind = Kind::filter_block;
      statement.expressions.push_back(filters(expressions_.filter({Expression::Kind::block_text})));
      return closed_body(statement, "endfilter");
    }
    if (name == "generation") {  // It marks the assistant's text for training, and writes it.
      statement.kind = Kind::with;
      return closed_body(statement, "endgeneration");
    }
    if (name == "break" || name == "continue") {
      if (!in_loop_) reject("`{}` is outside a loop", name);
      statement.kind = name == "break" ? Kind::break_loop : Kind::continue_loop;
      return;
    }
    reject(
        "the tag {} is out of place or not supported (supported: if, for, set, macro, call, "
        "filter, "
        "with, raw, generation, break, continue)",
        quote_for_error(name));
  }

  /// Parses from the end of an opening tag, and returns the name of the tag that closed the body.
  std::string_view add_body(Statement& statement, std::initializer_list<std::string_view> closers,
                            bool in_loop) {
    tokens_.accept(":");
    tokens_.expect(Token::Kind::close, "the end of the tag");
    const bool was_in_loop = std::exchange(in_loop_, in_loop);
    statement.bodies.push_back(statements(closers));
    in_loop_ = was_in_loop;
    return tokens_.take().text;
  }

  /// A body that `break` cannot leave.
  void closed_body(Statement& statement, std::string_view closer) {
    add_body(statement, {closer}, false);
  }

  void branch(Statement& statement) {
    statement.kind = Kind::branch;
    std::string_view closer = "elif";
    while (closer == "elif") {
      statement.expressions.push_back(expressions_.tuple());
      closer = add_body(statement, {"endif", "elif", "else"}, in_loop_);
    }
    if (closer == "else") add_body(statement, {"endif"}, in_loop_);
  }

  void loop(Statement& statement) {
    statement.kind = Kind::loop;
    statement.expressions.push_back(expressions_.target());
    tokens_.expect("in");
    statement.expressions.push_back(expressions_.tuple(false));
    if (tokens_.accept("if")) statement.expressions.push_back(expressions_.expression());
    statement.is_recursive = tokens_.accept("recursive");
    if (add_body(statement, {"endfor", "else"}, true) == "else") {
      add_body(statement, {"endfor"}, in_loop_);
    }
  }

  void assignment(Statement& statement) {
    statement.expressions.push_back(expressions_.target());
    if (tokens_.accept("=")) {
      statement.kind = Kind::assign;
      statement.expressions.push_back(expressions_.tuple());
      return;
    }
    statement.kind = Kind::assign_block;
    statement.expressions.push_back(filters({Expression::Kind::block_text}));
    closed_body(statement, "endset");
  }

  void with(Statement& statement) {
    statement.kind = Kind::with;
    while (tokens_.peek().kind != Token::Kind::close) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(expressions_.target());
      tokens_.expect("=");
      statement.expressions.push_back(expressions_.expression());
    }
    add_body(statement, {"endwith"}, in_loop_);
  }

  void macro(Statement& statement) {
    statement.kind = Kind::macro;
    statement.name = tokens_.expect(Token::Kind::name, "a macro's name");
    tokens_.expect("(");
    parameters(statement);
    macro_body(statement, "endmacro");
  }

  void call_block(Statement& statement) {
    statement.kind = Kind::call_block;
    statement.name = "caller";
    if (tokens_.accept("(")) parameters(statement);
    statement.expressions.push_back(expressions_.expression());
    if (statement.expressions.back().kind != Expression::Kind::call) reject("`call` needs a call");
    macro_body(statement, "endcall");
  }

  void parameters(Statement& statement) {
    expressions_.add_arguments(statement.expressions);
    for (const Expression& parameter : statement.expressions) {
      if (parameter.kind != Expression::Kind::name && parameter.kind != Expression::Kind::named) {
        reject("a parameter must be a name, with or without a default");
      }
    }
  }

  void macro_body(Statement& statement, std::string_view closer) {
    const std::size_t start = tokens_.position();
    closed_body(statement, closer);
    statement.takes_varargs = tokens_.has_passed("varargs", start);
    statement.takes_kwargs = tokens_.has_passed("kwargs", start);
  }

  Expression filters(Expression subject) {
    while (tokens_.accept("|")) subject = expressions_.filter(std::move(subject));
    return subject;
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source, int& line) {
  TokenStream tokens(lex(source, line), line);
  return StatementParser(tokens).statements({});
}

}  // namespace paceline::jinja
