#include <span>

#include "support/unicode.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"

namespace paceline::jinja {

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const DepthGuard guard = descend();
  const std::vector<Expression>& operands = expression.operands;
  using enum Expression::Kind;
  switch (expression.kind) {
    case literal:
      return expression.value;
    case name:
    case block_text:
      return find_variable(expression.name, scope);
    case list:
    case tuple:
    case dict:
      return evaluate_container(expression, scope);
    case attribute:
    case item:
    case slice:
      return evaluate_lookup(expression, scope);
    case all:
    case any:
    case arithmetic:
    case comparison:
      return evaluate_chain(expression, scope);
    case negation:
      return Value::boolean(!evaluate(operands[0], scope).truthy());
    case conditional:
      return evaluate(operands[evaluate(operands[1], scope).truthy() ? 0 : 2], scope);
    default:
      return evaluate_call(expression, scope);
  }
}

Value Interpreter::evaluate_lookup(const Expression& expression, const Scope& scope) {
  const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
  const Value owner = operand(0);
  if (expression.kind == Expression::Kind::attribute) {
    return get_attribute(owner, expression.value, context_);
  }
  const Value key = operand(1);
  if (expression.kind == Expression::Kind::item) return get_item(owner, key, context_);
  const Value stop = operand(2);
  return get_slice(owner, key, stop, operand(3), context_);
}

Value Interpreter::evaluate_container(const Expression& expression, const Scope& scope) {
  Items items;
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand, scope));
  if (expression.kind != Expression::Kind::dict) {
    const bool is_list = expression.kind == Expression::Kind::list;
    return Value::list(std::move(items), is_list ? Value::Kind::list : Value::Kind::tuple);
  }
  Entries entries;
  for (std::size_t i = 0; i < items.size(); i += 2) {
    set_entry(entries, items[i], items[i + 1], context_);
  }
  return Value::dict(std::move(entries));
}

Value Interpreter::evaluate_chain(const Expression& expression, const Scope& scope) {
  const Expression::Kind kind = expression.kind;
  Value left = evaluate(expression.operands[0], scope);
  for (std::size_t i = 1; i < expression.operands.size(); ++i) {
    if (kind == Expression::Kind::all && !left.truthy()) break;
    if (kind == Expression::Kind::any && left.truthy()) break;
    Value right = evaluate(expression.operands[i], scope);
    if (kind == Expression::Kind::arithmetic) {
      right = operate(expression.operators[i - 1], left, right, context_);
    } else if (kind == Expression::Kind::comparison &&
               !operate(expression.operators[i - 1], left, right, context_).truthy()) {
      return Value::boolean(false);
    }
    left = std::move(right);
  }
  return kind == Expression::Kind::comparison ? Value::boolean(true) : left;
}

Value Interpreter::evaluate_call(const Expression& expression, const Scope& scope) {
  const Value first = evaluate(expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope);
  if (expression.kind == Expression::Kind::filter) {
    return apply_filter(expression.name, first, arguments, context_);
  }
  if (expression.kind == Expression::Kind::test) {
    return Value::boolean(apply_test(expression.name, first, arguments, context_));
  }
  return first.as_object().call(arguments, context_);
}

Arguments Interpreter::evaluate_arguments(const Expression& expression, const Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    if (argument.kind == Expression::Kind::named) {
      arguments.named.emplace_back(argument.name, evaluate(argument.operands[0], scope));
    } else if (argument.kind == Expression::Kind::spread) {
      const Items items = iterate(evaluate(argument.operands[0], scope), context_);
      arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
    } else if (argument.kind == Expression::Kind::spread_dict) {
      const Value dict = evaluate(argument.operands[0], scope);
      context_.spend_on(dict);
      for (const auto& [key, value] : dict.as_entries()) {
        context_.spend_on(key);
        arguments.named.emplace_back(key.as_string(), value);
      }
    } else {
      arguments.positional.push_back(evaluate(argument, scope));
    }
  }
  return arguments;
}

Value Interpreter::find_variable(std::string_view name, const Scope& scope) const {
  for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent.get()) {
    const auto found = outer->variables.find(name);
    if (found != outer->variables.end()) return found->second;
  }
  if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
  if (auto function = find_function(name)) return std::move(*function);
  return Value::undefined(quote_for_error(name) + " is undefined");
}

}  // namespace paceline::jinja
