#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "text/jinja/context.h"
#include "text/jinja/template.h"

namespace paceline::jinja {

/// Of blocks, expressions and macro calls under way, all counted together.
inline constexpr int kMaxCallDepth = 1000;

/// Walks the syntax tree for one rendering.
class Interpreter {
 public:
  Interpreter(const Variables& variables, std::time_t now) : variables_(variables), context_(now) {}

  MarkedText render(const Body& body);
  /// Where the rendering is, or where it failed.
  int line() const { return line_; }

 private:
  /// Loops, macros and blocks each open one; `if` does not. The names live in the syntax tree.
  struct Scope {
    std::shared_ptr<Scope> parent;
    std::map<std::string_view, Value> variables;
  };
  using ScopePtr = std::shared_ptr<Scope>;
  enum class Flow { next, break_loop, continue_loop };
  class Macro;

  static ScopePtr open_scope(ScopePtr parent);
  /// Functions hold their scope weakly, because the scope holds them.
  static ScopePtr reopen(const std::weak_ptr<Scope>& scope);
  DepthGuard descend();

  // interpreter.cpp
  Flow run(const Body& body, const ScopePtr& scope, TextBuilder& out);
  Flow run(const Statement& statement, const ScopePtr& scope, TextBuilder& out);
  Flow run_branch(const Statement& branch, const ScopePtr& scope, TextBuilder& out);
  Flow run_loop(const Statement& loop, const Value& source, int level, const ScopePtr& scope,
                TextBuilder& out);
  Flow run_with(const Statement& with, const ScopePtr& scope, TextBuilder& out);
  Value run_filtered_block(const Statement& block, const ScopePtr& scope);
  Value run_call_block(const Statement& block, const ScopePtr& scope);
  Value call_macro(const Statement& macro, const ScopePtr& home, const Arguments& arguments);
  Value capture(const Body& body, const ScopePtr& scope);
  Value finish(TextBuilder& out);
  void assign(const Expression& target, const Value& value, Scope& scope);

  // evaluation.cpp
  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_lookup(const Expression& expression, const Scope& scope);
  Value evaluate_container(const Expression& expression, const Scope& scope);
  Value evaluate_chain(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  /// All operands but the first.
  Arguments evaluate_arguments(const Expression& expression, const Scope& scope);
  Value find_variable(std::string_view name, const Scope& scope) const;

  const Variables& variables_;
  Context context_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace paceline::jinja
