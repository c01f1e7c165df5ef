#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "support/unicode.h"

namespace paceline::jinja {
namespace {

using Form = Expression::Kind;

Expression node(Form kind, std::vector<Expression> operands, std::string name = {}) {
  Expression expression{kind, std::move(operands), std::move(name)};
  for (const Expression& operand : expression.operands) {
    expression.height = std::max(expression.height, operand.height + 1);
  }
  if (expression.height > kMaxNesting) {
    reject("an expression is nested more than {} levels deep", kMaxNesting);
  }
  return expression;
}

/// A braced list would copy them.
template <class... Expressions>
std::vector<Expression> operands_of(Expressions... expressions) {
  std::vector<Expression> operands;
  (operands.push_back(std::move(expressions)), ...);
  return operands;
}

Expression literal(Value value) { return {.value = std::move(value)}; }

Expression attribute_of(Expression owner, std::string_view name) {
  Expression attribute = node(Form::attribute, operands_of(std::move(owner)));
  attribute.value = Value::string(name);
  return attribute;
}

Value number_of(const Token& token) {
  std::string digits = token.text;
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  const auto check = [&](std::from_chars_result result) {
    if (result.ec == std::errc() && result.ptr == end) return;
    reject("the number {} is malformed or too large", quote_for_error(token.text));
  };
  if (token.kind == Token::Kind::real) {
    double real = 0;
    check(std::from_chars(digits.data(), end, real));
    return Value::real(real);
  }
  const int letter = digits[1] | 0x20;
  const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  std::int64_t whole = 0;
  check(std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, whole, base));
  return Value::integer(whole);
}

}  // namespace

const Token& TokenStream::peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::take() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++next_;
  line_ = peek().line;
  return token;
}

bool TokenStream::has_passed(std::string_view name, std::size_t position) const {
  for (; position < next_; ++position) {
    if (tokens_[position].kind == Token::Kind::name && tokens_[position].text == name) return true;
  }
  return false;
}

bool TokenStream::at(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
         token.text == word;
}

bool TokenStream::accept(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!accept(word)) refuse(fmt::format("`{}`", word));
}

const std::string& TokenStream::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) refuse(description);
  return take().text;
}

void TokenStream::refuse(std::string_view expected) const {
  if (peek().kind == Token::Kind::end) reject("expected {}, but the template ends", expected);
  reject("expected {}, got {}", expected, quote_for_error(peek().text));
}

Expression ExpressionParser::tuple(bool allows_conditional) {
  const auto item = [&] { return allows_conditional ? expression() : disjunction(); };
  Expression first = item();
  if (!tokens_.at(",")) return first;
  std::vector<Expression> items = operands_of(std::move(first));
  while (tokens_.accept(",") && tokens_.peek().kind != Token::Kind::close && !tokens_.at(")")) {
    items.push_back(item());
  }
  return node(Form::tuple, std::move(items));
}

Expression ExpressionParser::target() {
  const DepthGuard guard = tokens_.nest();
  Expression first = single_target();
  if (!tokens_.at(",")) return first;
  std::vector<Expression> targets = operands_of(std::move(first));
  while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at("=")) {
    targets.push_back(single_target());
  }
  return node(Form::tuple, std::move(targets));
}

Expression ExpressionParser::single_target() {
  if (tokens_.accept("(")) {
    Expression inner = target();
    tokens_.expect(")");
    return inner;
  }
  Expression name = node(Form::name, {}, tokens_.expect(Token::Kind::name, "a name to assign to"));
  if (!tokens_.accept(".")) return name;
  return attribute_of(std::move(name), tokens_.expect(Token::Kind::name, "an attribute's name"));
}

Expression ExpressionParser::expression() {
  const DepthGuard guard = tokens_.nest();
  Expression result = disjunction();
  while (tokens_.accept("if")) {
    std::vector<Expression> operands = operands_of(std::move(result), disjunction());
    operands.push_back(tokens_.accept("else") ? expression() : literal({}));
    result = node(Form::conditional, std::move(operands));
  }
  return result;
}

Expression ExpressionParser::logical_chain(Form kind, Level operand, std::string_view word) {
  Expression first = (this->*operand)();
  if (!tokens_.at(word)) return first;
  std::vector<Expression> operands = operands_of(std::move(first));
  while (tokens_.accept(word)) operands.push_back((this->*operand)());
  return node(kind, std::move(operands));
}

Expression ExpressionParser::chain(Form kind, Level operand, Spellings spellings) {
  std::vector<Expression> operands = operands_of((this->*operand)());
  std::vector<Operator> operators;
  while (true) {
    const auto* found = std::find_if(spellings.begin(), spellings.end(),
                                     [&](const auto& entry) { return tokens_.at(entry.first); });
    if (found == spellings.end()) break;
    tokens_.take();
    if (found->second == Operator::not_in) tokens_.expect("in");
    operators.push_back(found->second);
    operands.push_back((this->*operand)());
  }
  if (operators.empty()) return std::move(operands.front());
  Expression result = node(kind, std::move(operands));
  result.operators = std::move(operators);
  return result;
}

Expression ExpressionParser::disjunction() {
  return logical_chain(Form::any, &ExpressionParser::conjunction, "or");
}

Expression ExpressionParser::conjunction() {
  return logical_chain(Form::all, &ExpressionParser::negation, "and");
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const DepthGuard guard = tokens_.nest();
  return node(Form::negation, operands_of(negation()));
}

Expression ExpressionParser::comparison() {
  return chain(Form::comparison, &ExpressionParser::sum,
               {{"==", Operator::equal},
                {"!=", Operator::not_equal},
                {"<", Operator::less},
                {"<=", Operator::less_equal},
                {">", Operator::greater},
                {">=", Operator::greater_equal},
                {"in", Operator::in},
                {"not", Operator::not_in}});
}

Expression ExpressionParser::sum() {
  return chain(Form::arithmetic, &ExpressionParser::concatenation,
               {{"+", Operator::add}, {"-", Operator::subtract}});
}

Expression ExpressionParser::concatenation() {
  return chain(Form::arithmetic, &ExpressionParser::product, {{"~", Operator::concatenate}});
}

Expression ExpressionParser::product() {
  return chain(Form::arithmetic, &ExpressionParser::power,
               {{"*", Operator::multiply},
                {"/", Operator::divide},
                {"//", Operator::floor_divide},
                {"%", Operator::modulo}});
}

Expression ExpressionParser::power() {
  return chain(Form::arithmetic, &ExpressionParser::filtered, {{"**", Operator::power}});
}

Expression ExpressionParser::filtered() {
  Expression result = signed_operand();
  while (true) {
    if (tokens_.accept("|")) {
      result = filter(std::move(result));
    } else if (tokens_.accept("is")) {
      result = test(std::move(result));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_operand() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfixed(primary());
  const DepthGuard guard = tokens_.nest();
  const Operator op = tokens_.take().text == "-" ? Operator::subtract : Operator::add;
  Expression result =
      node(Form::arithmetic, operands_of(literal(Value::integer(0)), signed_operand()));
  result.operators = {op};
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  std::string name = tokens_.expect(Token::Kind::name, "a filter's name");
  std::vector<Expression> operands = operands_of(std::move(subject));
  if (tokens_.accept("(")) add_arguments(operands);
  return node(Form::filter, std::move(operands), std::move(name));
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.accept("not");
  std::string name = tokens_.expect(Token::Kind::name, "a test's name");
  std::vector<Expression> operands = operands_of(std::move(subject));
  const Token::Kind next = tokens_.peek().kind;
  const bool ends = tokens_.at("and") || tokens_.at("or") || tokens_.at("if") ||
                    tokens_.at("else") || next == Token::Kind::close ||
                    (next == Token::Kind::symbol && !tokens_.at("[") && !tokens_.at("{"));
  if (tokens_.accept("(")) {
    add_arguments(operands);
  } else if (!ends) {  // As in `x is divisibleby 3`.
    operands.push_back(postfixed(primary()));
  }
  Expression result = node(Form::test, std::move(operands), std::move(name));
  return negated ? node(Form::negation, operands_of(std::move(result))) : std::move(result);
}

Expression ExpressionParser::postfixed(Expression owner) {
  while (true) {
    if (tokens_.accept("[")) {
      owner = subscript(std::move(owner));
    } else if (tokens_.accept("(")) {
      std::vector<Expression> operands = operands_of(std::move(owner));
      add_arguments(operands);
      owner = node(Form::call, std::move(operands));
    } else if (!tokens_.accept(".")) {
      return owner;
    } else if (tokens_.peek().kind == Token::Kind::integer) {
      owner = node(Form::item, operands_of(std::move(owner), literal(number_of(tokens_.take()))));
    } else {
      owner = attribute_of(std::move(owner), tokens_.expect(Token::Kind::name, "a name after `.`"));
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? literal(Value::none()) : expression();
  };
  std::vector<Expression> operands = operands_of(std::move(owner), bound());
  const bool is_slice = tokens_.accept(":");
  if (is_slice) {
    operands.push_back(bound());
    operands.push_back(tokens_.accept(":") ? bound() : literal(Value::none()));
  }
  tokens_.expect("]");
  return node(is_slice ? Form::slice : Form::item, std::move(operands));
}

Expression ExpressionParser::primary() {
  switch (tokens_.peek().kind) {
    case Token::Kind::integer:
    case Token::Kind::real:
      return literal(number_of(tokens_.take()));
    case Token::Kind::string: {
      std::string text;
      while (tokens_.peek().kind == Token::Kind::string) text += tokens_.take().text;
      return literal(Value::string(text));
    }
    case Token::Kind::name: {
      const std::string& name = tokens_.take().text;
      if (name == "true" || name == "True") return literal(Value::boolean(true));
      if (name == "false" || name == "False") return literal(Value::boolean(false));
      if (name == "none" || name == "None") return literal(Value::none());
      return node(Form::name, {}, name);
    }
    default:
      return bracketed();
  }
}

Expression ExpressionParser::bracketed() {
  if (tokens_.accept("(")) {
    Expression inner = tokens_.at(")") ? node(Form::tuple, {}) : tuple();
    tokens_.expect(")");
    return inner;
  }
  std::vector<Expression> operands;
  if (tokens_.accept("[")) {
    items_until("]", [&] { operands.push_back(expression()); });
    return node(Form::list, std::move(operands));
  }
  if (!tokens_.accept("{")) tokens_.refuse("an expression");
  items_until("}", [&] {
    operands.push_back(expression());
    tokens_.expect(":");
    operands.push_back(expression());
  });
  return node(Form::dict, std::move(operands));
}

Expression ExpressionParser::argument() {
  if (tokens_.accept("*")) return node(Form::spread, operands_of(expression()));
  if (tokens_.accept("**")) return node(Form::spread_dict, operands_of(expression()));
  if (tokens_.peek().kind != Token::Kind::name || !tokens_.at("=", 1)) return expression();
  const std::string& name = tokens_.take().text;
  tokens_.take();
  return node(Form::named, operands_of(expression()), name);
}

void ExpressionParser::items_until(std::string_view closing, FunctionRef<void()> parse_item) {
  while (!tokens_.at(closing)) {
    parse_item();
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(closing);
}

void ExpressionParser::add_arguments(std::vector<Expression>& operands) {
  items_until(")", [&] { operands.push_back(argument()); });
}

}  // namespace paceline::jinja
