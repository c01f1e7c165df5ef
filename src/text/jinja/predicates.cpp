#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

template <Value::Kind... kKinds>
Value test_kind(const Call& call) {
  return Value::boolean(((call.self.kind() == kKinds) || ...));
}

template <Operator kOperator>
Value test_operator(const Call& call) {
  return operate(kOperator, call.self, call[0], call.context);
}

template <bool kValue>
Value test_boolean(const Call& call) {
  return Value::boolean(call.self.kind() == Value::Kind::boolean && call.self.truthy() == kValue);
}

template <bool kUpper>
Value test_case(const Call& call) {
  return Value::boolean(has_only_case(call.printed(call.self).str(), kUpper));
}

Value has_remainder(const Call& call, const Value& divisor, int expected) {
  const Value remainder = operate(Operator::modulo, call.self, divisor, call.context);
  return Value::boolean(equal(remainder, Value::integer(expected), call.context));
}

Value test_sameas(const Call& call) {
  const Value& a = call.self;
  const Value& b = call[0];
  if (a.kind() != b.kind()) return Value::boolean(false);
  if (a.has_items()) return Value::boolean(&a.as_items() == &b.as_items());
  if (a.is_dict()) return Value::boolean(&a.as_entries() == &b.as_entries());
  return Value::boolean(equal(a, b, call.context));
}

using Is = Value::Kind;

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& c) { return Value::boolean(!c.self.is_undefined()); }},
    {"undefined", "", test_kind<Is::undefined>},
    {"none", "", test_kind<Is::none>},
    {"string", "", test_kind<Is::string>},
    {"mapping", "", test_kind<Is::dict>},
    {"boolean", "", test_kind<Is::boolean>},
    {"integer", "", test_kind<Is::integer>},
    {"float", "", test_kind<Is::real>},
    {"number", "", test_kind<Is::boolean, Is::integer, Is::real>},
    // In Jinja an undefined value passes for an empty container.
    {"sequence", "", test_kind<Is::undefined, Is::string, Is::list, Is::tuple, Is::dict>},
    {"iterable", "",
     test_kind<Is::undefined, Is::string, Is::list, Is::tuple, Is::generator, Is::dict>},
    {"callable", "",
     [](const Call& c) {
       return Value::boolean(c.self.is_object() ? c.self.as_object().is_callable()
                                                : c.self.is_undefined());
     }},
    {"escaped", "", [](const Call& c) { return Value::boolean(c.self.is_markup()); }},
    {"true", "", test_boolean<true>},
    {"false", "", test_boolean<false>},
    {"upper", "", test_case<true>},
    {"lower", "", test_case<false>},
    {"even", "", [](const Call& c) { return has_remainder(c, Value::integer(2), 0); }},
    {"odd", "", [](const Call& c) { return has_remainder(c, Value::integer(2), 1); }},
    {"divisibleby", "num", [](const Call& c) { return has_remainder(c, c[0], 0); }},
    {"filter", "",
     [](const Call& c) { return Value::boolean(find_filter(c.self.as_string()) != nullptr); }},
    {"test", "",
     [](const Call& c) { return Value::boolean(find_test(c.self.as_string()) != nullptr); }},
    {"sameas", "other", test_sameas},
    {"in", "seq", test_operator<Operator::in>},
    {"==", "other", test_operator<Operator::equal>},
    {"eq", "other", test_operator<Operator::equal>},
    {"equalto", "other", test_operator<Operator::equal>},
    {"!=", "other", test_operator<Operator::not_equal>},
    {"ne", "other", test_operator<Operator::not_equal>},
    {"<", "other", test_operator<Operator::less>},
    {"lt", "other", test_operator<Operator::less>},
    {"lessthan", "other", test_operator<Operator::less>},
    {"<=", "other", test_operator<Operator::less_equal>},
    {"le", "other", test_operator<Operator::less_equal>},
    {">", "other", test_operator<Operator::greater>},
    {"gt", "other", test_operator<Operator::greater>},
    {"greaterthan", "other", test_operator<Operator::greater>},
    {">=", "other", test_operator<Operator::greater_equal>},
    {"ge", "other", test_operator<Operator::greater_equal>},
};

}  // namespace

std::span<const Builtin> tests() { return kTests; }

}  // namespace paceline::jinja
