#include "text/jinja/interpreter.h"

#include <algorithm>
#include <span>

#include "support/unicode.h"
#include "text/jinja/access.h"
#include "text/jinja/loop_state.h"
#include "text/jinja/printing.h"

namespace paceline::jinja {

class Interpreter::Macro final : public Object {
 public:
  Macro(Interpreter& interpreter, const Statement& definition, const ScopePtr& home)
      : interpreter_(interpreter), definition_(definition), home_(home) {}

  std::string_view type_name() const override { return "a macro"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments, Context& /*context*/) override {
    return interpreter_.call_macro(definition_, reopen(home_), arguments);
  }

 private:
  Interpreter& interpreter_;
  const Statement& definition_;
  std::weak_ptr<Scope> home_;
};

MarkedText Interpreter::render(const Body& body) {
  TextBuilder out;
  run(body, open_scope(nullptr), out);
  return out.take();
}

Interpreter::ScopePtr Interpreter::open_scope(ScopePtr parent) {
  return std::make_shared<Scope>(Scope{std::move(parent), {}});
}

Interpreter::ScopePtr Interpreter::reopen(const std::weak_ptr<Scope>& scope) {
  ScopePtr alive = scope.lock();
  if (!alive) reject("a macro or loop is called after the end of the block that defined it");
  return alive;
}

DepthGuard Interpreter::descend() {
  context_.spend(1);
  return {depth_, kMaxCallDepth, "calls are"};
}

Interpreter::Flow Interpreter::run(const Body& body, const ScopePtr& scope, TextBuilder& out) {
  const DepthGuard guard = descend();
  for (const Statement& statement : body) {
    line_ = statement.line;
    context_.spend(1);
    if (const Flow flow = run(statement, scope, out); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::run(const Statement& statement, const ScopePtr& scope,
                                   TextBuilder& out) {
  const std::vector<Expression>& expressions = statement.expressions;
  switch (statement.kind) {
    case Statement::Kind::print:
      print(evaluate(expressions[0], *scope), out);
      break;
    case Statement::Kind::branch:
      return run_branch(statement, scope, out);
    case Statement::Kind::loop:
      return run_loop(statement, evaluate(expressions[1], *scope), 0, scope, out);
    case Statement::Kind::assign:
      assign(expressions[0], evaluate(expressions[1], *scope), *scope);
      break;
    case Statement::Kind::assign_block:
      assign(expressions[0], run_filtered_block(statement, scope), *scope);
      break;
    case Statement::Kind::filter_block:
      print(run_filtered_block(statement, scope), out);
      break;
    case Statement::Kind::with:
      return run_with(statement, scope, out);
    case Statement::Kind::macro:
      scope->variables[statement.name] =
          Value::object(std::make_shared<Macro>(*this, statement, scope));
      break;
    case Statement::Kind::call_block:
      print(run_call_block(statement, scope), out);
      break;
    case Statement::Kind::break_loop:
      return Flow::break_loop;
    case Statement::Kind::continue_loop:
      return Flow::continue_loop;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::run_branch(const Statement& branch, const ScopePtr& scope,
                                          TextBuilder& out) {
  for (std::size_t i = 0; i < branch.bodies.size(); ++i) {
    if (i == branch.expressions.size() || evaluate(branch.expressions[i], *scope).truthy()) {
      return run(branch.bodies[i], scope, out);
    }
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::run_loop(const Statement& loop, const Value& source, int level,
                                        const ScopePtr& scope, TextBuilder& out) {
  const Expression& target = loop.expressions[0];
  const ScopePtr inner = open_scope(scope);
  Items items = iterate(source, context_);
  if (loop.expressions.size() > 2) {
    std::erase_if(items, [&](const Value& item) {
      assign(target, item, *inner);
      return !evaluate(loop.expressions[2], *inner).truthy();
    });
  }
  if (items.empty()) {
    return loop.bodies.size() > 1 ? run(loop.bodies[1], open_scope(scope), out) : Flow::next;
  }
  LoopState::Recurse recurse;
  if (loop.is_recursive) {
    recurse = [this, &loop, level, home = std::weak_ptr(scope)](const Value& deeper) {
      TextBuilder text;
      run_loop(loop, deeper, level + 1, reopen(home), text);
      return finish(text);
    };
  }
  const Value list = Value::list(std::move(items));
  const auto state = std::make_shared<LoopState>(list, level, std::move(recurse));
  for (std::int64_t i = 0; i < std::ssize(list.as_items()); ++i) {
    state->move_to(i);
    inner->variables.clear();  // What one pass sets, the next does not see.
    inner->variables["loop"] = state->as_value();
    assign(target, list.as_items()[i], *inner);
    if (run(loop.bodies[0], inner, out) == Flow::break_loop) break;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::run_with(const Statement& with, const ScopePtr& scope,
                                        TextBuilder& out) {
  const ScopePtr inner = open_scope(scope);
  for (std::size_t i = 0; i < with.expressions.size(); i += 2) {
    assign(with.expressions[i], evaluate(with.expressions[i + 1], *scope), *inner);
  }
  return run(with.bodies[0], inner, out);
}

Value Interpreter::run_filtered_block(const Statement& block, const ScopePtr& scope) {
  const ScopePtr inner = open_scope(scope);
  Value text = capture(block.bodies[0], inner);
  inner->variables[""] = std::move(text);  // The name of a block_text expression.
  return evaluate(block.expressions.back(), *inner);
}

Value Interpreter::run_call_block(const Statement& block, const ScopePtr& scope) {
  const Expression& call = block.expressions.back();
  const Value callee = evaluate(call.operands[0], *scope);
  Arguments arguments = evaluate_arguments(call, *scope);
  arguments.named.emplace_back("caller",
                               Value::object(std::make_shared<Macro>(*this, block, scope)));
  return callee.as_object().call(arguments, context_);
}

Value Interpreter::call_macro(const Statement& macro, const ScopePtr& home,
                              const Arguments& arguments) {
  std::span<const Expression> parameters = macro.expressions;
  if (macro.kind == Statement::Kind::call_block)
    parameters = parameters.first(parameters.size() - 1);
  context_.spend(parameters.size() * (arguments.named.size() + 1));
  const ScopePtr scope = open_scope(home);
  auto& variables = scope->variables;
  Items varargs;
  for (std::size_t i = 0; i < arguments.positional.size(); ++i) {
    (i < parameters.size() ? variables[parameters[i].name] : varargs.emplace_back()) =
        arguments.positional[i];
  }
  Entries kwargs;
  for (const auto& argument : arguments.named) {
    const auto parameter = std::find_if(parameters.begin(), parameters.end(),
                                        [&](auto& named) { return named.name == argument.first; });
    if (parameter != parameters.end() &&
        variables.emplace(parameter->name, argument.second).second) {
      continue;
    }
    if (argument.first == "caller") {
      variables["caller"] = argument.second;
    } else if (macro.takes_kwargs) {
      // The name may have come from a user's dict, through **.
      set_entry(kwargs, Value::string(MarkedText(argument.first, true)), argument.second, context_);
    } else {
      reject("the macro `{}` cannot take the argument {}", macro.name,
             quote_for_error(argument.first));
    }
  }
  if (!varargs.empty() && !macro.takes_varargs) {
    reject("the macro `{}` takes at most {} arguments", macro.name, parameters.size());
  }
  if (macro.takes_varargs) variables.emplace("varargs", Value::list(varargs, Value::Kind::tuple));
  if (macro.takes_kwargs) variables.emplace("kwargs", Value::dict(std::move(kwargs)));
  for (const Expression& parameter : parameters) {
    if (variables.contains(parameter.name)) continue;
    variables.emplace(parameter.name,
                      parameter.operands.empty()
                          ? Value::undefined(fmt::format("`{}` was not passed", parameter.name))
                          : evaluate(parameter.operands[0], *scope));
  }
  const int calling_line = line_;
  Value result = capture(macro.bodies[0], scope);
  line_ = calling_line;
  return result;
}

Value Interpreter::capture(const Body& body, const ScopePtr& scope) {
  TextBuilder out;
  run(body, scope, out);
  return finish(out);
}

Value Interpreter::finish(TextBuilder& out) {
  Value text = out.finish();
  context_.spend_on(text);
  return text;
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.kind == Expression::Kind::name) {
    scope.variables[target.name] = value;
  } else if (target.kind == Expression::Kind::attribute) {
    evaluate(target.operands[0], scope).as_object().assign(target.value.as_string(), value);
  } else {
    const Items items = iterate(value, context_);
    if (items.size() != target.operands.size()) {
      reject("cannot unpack {} values into {} names", items.size(), target.operands.size());
    }
    for (std::size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
  }
}

}  // namespace paceline::jinja
