#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/context.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view verb, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  reject("cannot {} {} and {}", verb, left.type_name(), right.type_name());
}

std::int64_t integer_arithmetic(Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflows = false;
  if (op == Operator::add) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::power) {
    if (b == 0) return 1;
    const std::int64_t root = integer_arithmetic(op, a, b / 2);
    overflows = __builtin_mul_overflow(root, root, &result) ||
                __builtin_mul_overflow(result, b % 2 == 1 ? a : 1, &result);
  } else if (b == -1) {  // The one divisor that can overflow.
    return op == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, a);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (op == Operator::modulo) return rounded_up ? a % b + b : a % b;
    return rounded_up ? a / b - 1 : a / b;
  }
  if (overflows) reject("an integer does not fit in 64 bits");
  return result;
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value number_arithmetic(Operator op, const Value& left, const Value& right) {
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && !right.truthy()) reject("division by zero");
  if (left.is_whole() && right.is_whole() && op != Operator::divide &&
      (op != Operator::power || right.as_integer() >= 0)) {
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
}

Value concatenate(const Value& left, const Value& right) {
  TextBuilder out;
  print(left, out);
  print(right, out);
  return out.finish();
}

Value add_sequences(const Value& left, const Value& right) {
  if (left.kind() != right.kind() || !(left.is_string() || left.has_items())) {
    refuse_operands("add", left, right);
  }
  if (left.is_markup() || right.is_markup()) {
    MarkedText text = escape_html(left);
    text.append(escape_html(right));
    return Value::markup(std::move(text));
  }
  if (left.is_string()) return concatenate(left, right);
  Items items = left.as_items();
  items.insert(items.end(), right.as_items().begin(), right.as_items().end());
  return Value::list(std::move(items), left.kind());
}

Value repeat_sequence(const Value& sequence, std::int64_t count) {
  if (sequence.is_string()) {
    TextBuilder out;
    out.repeat(sequence.as_text(), count);
    return out.finish();
  }
  const Items& once = sequence.as_items();
  Items items;
  for (std::int64_t i = 0; i < count && !once.empty(); ++i) {
    require_item_count(items.size() + once.size());
    items.insert(items.end(), once.begin(), once.end());
  }
  return Value::list(std::move(items), sequence.kind());
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return number_arithmetic(op, left, right);
  if (op == Operator::add) return add_sequences(left, right);
  if (op == Operator::modulo && left.is_string()) return format_percent(left.as_text(), right);
  if (op == Operator::multiply && right.is_whole())
    return repeat_sequence(left, right.as_integer());
  if (op == Operator::multiply && left.is_whole()) return repeat_sequence(right, left.as_integer());
  refuse_operands("do arithmetic on", left, right);
}

bool contains(const Value& container, const Value& wanted, Context& context) {
  if (container.is_undefined()) return false;
  if (container.is_dict()) return find_entry(container.as_entries(), wanted, context) != nullptr;
  if (container.is_string()) {
    context.spend_on(container);
    return find_text(container.as_string(), wanted.as_string(), 0) != std::string::npos;
  }
  if (!container.has_items()) container.refuse("a string, a list or a dict after `in`");
  const Items& items = container.as_items();
  return std::any_of(items.begin(), items.end(),
                     [&](const Value& item) { return equal(item, wanted, context); });
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right, Context& context) {
  switch (op) {
    case Operator::equal:
    case Operator::not_equal:
      return Value::boolean(equal(left, right, context) == (op == Operator::equal));
    case Operator::less:
      return Value::boolean(std::is_lt(compare(left, right, context)));
    case Operator::less_equal:
      return Value::boolean(std::is_lteq(compare(left, right, context)));
    case Operator::greater:
      return Value::boolean(std::is_gt(compare(left, right, context)));
    case Operator::greater_equal:
      return Value::boolean(std::is_gteq(compare(left, right, context)));
    case Operator::in:
    case Operator::not_in:
      return Value::boolean(contains(right, left, context) == (op == Operator::in));
    default:
      Value result =
          op == Operator::concatenate ? concatenate(left, right) : arithmetic(op, left, right);
      context.spend_on(result);
      return result;
  }
}

bool equal(const Value& a, const Value& b, Context& context) {
  context.spend(1);
  if (a.is_number() && b.is_number()) return std::is_eq(compare(a, b, context));
  if (a.kind() != b.kind()) return false;
  if (a.is_string())
    return a.as_text().size() == b.as_text().size() && std::is_eq(compare(a, b, context));
  if (a.is_object()) return &a.as_object() == &b.as_object();
  if (a.has_items()) {
    return std::equal(a.as_items().begin(), a.as_items().end(), b.as_items().begin(),
                      b.as_items().end(), [&](auto& x, auto& y) { return equal(x, y, context); });
  }
  if (!a.is_dict()) return true;
  const Entries& entries = a.as_entries();
  return &entries == &b.as_entries() ||
         (entries.size() == b.as_entries().size() &&
          std::all_of(entries.begin(), entries.end(), [&](const auto& entry) {
            const Value* other = find_entry(b.as_entries(), entry.first, context);
            return other != nullptr && equal(entry.second, *other, context);
          }));
}

std::partial_ordering compare(const Value& a, const Value& b, Context& context) {
  context.spend(1);
  if (a.is_whole() && b.is_whole()) return a.as_integer() <=> b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() <=> b.as_real();
  if (a.is_string() && b.is_string()) {
    context.spend_on(a);
    return a.as_string() <=> b.as_string();
  }
  if (!a.has_items() || a.kind() != b.kind()) refuse_operands("order", a, b);
  const Items& left = a.as_items();
  const Items& right = b.as_items();
  for (std::size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (!equal(left[i], right[i], context)) return compare(left[i], right[i], context);
  }
  return left.size() <=> right.size();
}

const Value* find_entry(const Entries& entries, const Value& key, Context& context) {
  for (const auto& entry : entries) {
    if (equal(entry.first, key, context)) return &entry.second;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, Value value, Context& context) {
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const auto& entry) {
    return equal(entry.first, key, context);
  });
  if (found == entries.end()) {
    entries.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

}  // namespace paceline::jinja
