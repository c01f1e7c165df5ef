#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace paceline::jinja {

struct Expression {
  enum class Kind {
    literal,      ///< `value`
    name,         ///< `name`
    list,         ///< items
    tuple,        ///< items
    dict,         ///< key, value, key, value...
    attribute,    ///< owner; the name is in `value`
    item,         ///< owner, key
    slice,        ///< owner, start, stop, step
    call,         ///< callee, arguments...
    filter,       ///< subject, arguments...; and `name`
    test,         ///< subject, arguments...; and `name`
    named,        ///< In arguments, `name=operand`.
    spread,       ///< In arguments, `*operand`.
    spread_dict,  ///< In arguments, `**operand`.
    negation,     ///< operand
    all,          ///< a and b and ...
    any,          ///< a or b or ...
    arithmetic,   ///< Operands with `operators` between, from left to right.
    comparison,   ///< The same, as in `a < b < c`.
    conditional,  ///< then, condition, otherwise
    block_text,   ///< What the body of a `set` or `filter` block wrote.
  };

  Kind kind = Kind::literal;
  std::vector<Expression> operands;
  std::string name;
  Value value;
  std::vector<Operator> operators;
  int height = 0;
};

struct Statement;
using Body = std::vector<Statement>;

/// A `target` is a name, a namespace's attribute, or a tuple of targets.
struct Statement {
  enum class Kind {
    print,         ///< expression
    branch,        ///< A condition for each body, and perhaps a last body without one.
    loop,          ///< target, items and perhaps a condition; the body, and that of `else`
    assign,        ///< target, value
    assign_block,  ///< target, filters; a body
    filter_block,  ///< filters; a body
    with,          ///< target, value, target, value...; a body
    macro,         ///< Parameters, each a name or `name=default`; a body
    call_block,    ///< The caller's parameters, then the call; a body
    break_loop,
    continue_loop,
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  std::string name;            ///< A macro's.
  bool is_recursive = false;   ///< A loop that can call itself.
  bool takes_varargs = false;  ///< A macro that mentions `varargs`.
  bool takes_kwargs = false;
};

}  // namespace paceline::jinja
