#include "text/jinja/builtins.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/unicode.h"
#include "text/jinja/context.h"
#include "text/jinja/printing.h"

namespace paceline::jinja {
namespace {

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(),
                                  [&](const Builtin& builtin) { return builtin.name == name; });
  return found == table.end() ? nullptr : &*found;
}

/// Moves the named arguments to their parameters' positions.
Arguments in_parameter_order(const Builtin& builtin, const Arguments& arguments) {
  Arguments ordered{arguments.positional, {}};
  std::size_t count = 0;
  std::size_t placed = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
    for (const auto& [name, value] : arguments.named) {
      if (name != parameter || count < ordered.positional.size()) continue;
      ordered.positional.resize(count);
      ordered.positional.push_back(value);
      ++placed;
    }
  }
  if (ordered.positional.size() > count || placed < arguments.named.size()) {
    reject("`{}` takes only the arguments ({}), once each", builtin.name, builtin.parameters);
  }
  return ordered;
}

Value run_builtin(const Builtin& builtin, const Value& self, const Arguments& arguments,
                  Context& context) {
  context.spend(1 + arguments.positional.size() + arguments.named.size());
  if (builtin.parameters == "*") return builtin.run({self, arguments, context});
  return builtin.run({self, in_parameter_order(builtin, arguments), context});
}

/// Pays for the text that goes in, and for whatever new comes out.
Value run_and_pay(const Builtin& builtin, const Value& self, const Arguments& arguments,
                  Context& context) {
  if (self.is_string()) context.spend_on(self);
  for (const Value& argument : arguments.positional) {
    if (argument.is_string()) context.spend_on(argument);
  }
  Value result = run_builtin(builtin, self, arguments, context);
  context.spend_on(result);
  return result;
}

class BoundBuiltin final : public Object {
 public:
  BoundBuiltin(const Builtin& builtin, Value self) : builtin_(builtin), self_(std::move(self)) {}

  std::string_view type_name() const override { return "a function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments, Context& context) override {
    return run_and_pay(builtin_, self_, arguments, context);
  }

 private:
  const Builtin& builtin_;
  Value self_;
};

bool changes_its_owner(const Value& self, std::string_view method) {
  constexpr std::array<std::string_view, 8> kOfLists = {"append", "clear",  "extend",  "insert",
                                                        "pop",    "remove", "reverse", "sort"};
  constexpr std::array<std::string_view, 5> kOfDicts = {"clear", "pop", "popitem", "setdefault",
                                                        "update"};
  if (self.is_dict()) return std::find(kOfDicts.begin(), kOfDicts.end(), method) != kOfDicts.end();
  return self.has_items() && std::find(kOfLists.begin(), kOfLists.end(), method) != kOfLists.end();
}

}  // namespace

const Value& Call::operator[](std::size_t i) const {
  static const Value kLeftOut = Value::undefined("a required argument is missing");
  return i < arguments.positional.size() ? arguments.positional[i] : kLeftOut;
}

std::int64_t Call::integer_or(std::size_t i, std::int64_t fallback) const {
  return (*this)[i].is_given() ? (*this)[i].as_integer() : fallback;
}

MarkedText Call::text_or(std::size_t i, const char* fallback) const {
  return (*this)[i].is_given() ? (*this)[i].as_text() : MarkedText(fallback);
}

MarkedText Call::printed(const Value& value) const {
  MarkedText text = to_text(value);
  context.spend_on(text);
  return text;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(value_filters(), name);
  return filter != nullptr ? filter : find_builtin(sequence_filters(), name);
}

const Builtin* find_test(std::string_view name) { return find_builtin(tests(), name); }

Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments,
                   Context& context) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) reject("the filter {} is not supported", quote_for_error(name));
  return run_and_pay(*filter, self, arguments, context);
}

bool apply_test(std::string_view name, const Value& self, const Arguments& arguments,
                Context& context) {
  const Builtin* test = find_test(name);
  if (test == nullptr) reject("the test {} is not supported", quote_for_error(name));
  return run_builtin(*test, self, arguments, context).truthy();
}

Value bind_builtin(const Builtin& builtin, Value self) {
  const int depth = self.depth();
  return Value::object(std::make_shared<BoundBuiltin>(builtin, std::move(self)), depth);
}

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const auto table = self.is_string() ? string_methods() : container_methods(self);
  if (const Builtin* method = find_builtin(table, name)) return bind_builtin(*method, self);
  if (!changes_its_owner(self, name)) return std::nullopt;
  return Value::undefined(
      fmt::format("`{}` would change {}, which a template may not do", name, self.type_name()));
}

std::optional<Value> find_function(std::string_view name) {
  const Builtin* function = find_builtin(functions(), name);
  return function == nullptr ? std::nullopt : std::optional(bind_builtin(*function, {}));
}

std::int64_t truncate_to_integer(const Value& number) {
  if (number.is_whole()) return number.as_integer();
  if (!(std::abs(number.as_real()) < 0x1p63)) reject("an integer does not fit in 64 bits");
  return static_cast<std::int64_t>(number.as_real());
}

}  // namespace paceline::jinja
