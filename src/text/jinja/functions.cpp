#include <algorithm>
#include <array>
#include <ctime>

#include "support/unicode.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/context.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace paceline::jinja {
namespace {

/// The limit of Jinja's sandbox.
constexpr std::size_t kMaxRange = 100'000;

Value function_range(const Call& call) {
  const bool has_start = call.arguments.positional.size() > 1;
  const std::int64_t stop = call[has_start ? 1 : 0].as_integer();
  const std::int64_t step = call.integer_or(2, 1);
  if (step == 0) reject("a range's step cannot be zero");
  Items items;
  for (std::int64_t i = has_start ? call[0].as_integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kMaxRange) reject("a range passes the limit of {} items", kMaxRange);
    items.push_back(Value::integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::list(std::move(items));
}

Value function_dict(const Call& call) {
  Entries entries;
  if (call[0].is_dict()) {
    entries = call[0].as_entries();
  } else {
    for (const Value& pair : iterate(call[0], call.context)) {
      if (pair.as_items().size() != 2) reject("`dict` needs pairs of a key and a value");
      set_entry(entries, pair.as_items()[0], pair.as_items()[1], call.context);
    }
  }
  for (const auto& [name, value] : call.arguments.named) {
    // The name may have come from a user's dict, through **.
    set_entry(entries, Value::string(MarkedText(name, true)), value, call.context);
  }
  return Value::dict(std::move(entries));
}

Value function_namespace(const Call& call) {
  const Value initial = function_dict(call);
  call.context.spend_on(initial);
  Value space = call.context.new_namespace();
  for (const auto& [name, value] : initial.as_entries()) {
    space.as_object().assign(name.as_string(), value);
  }
  return space;
}

/// The message may quote a user's text, and an Error is one short line.
Value function_raise_exception(const Call& call) {
  constexpr std::int64_t kLongest = 400;
  const Value text = Value::string(to_text(call[0]));
  std::string message =
      get_slice(text, Value::none(), Value::integer(kLongest), Value::none(), call.context)
          .as_string();
  std::replace_if(
      message.begin(), message.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
  reject("{}", message);
}

Value function_strftime_now(const Call& call) {
  const MarkedText& format = call[0].as_text();
  const std::time_t now = call.context.now();
  std::tm utc{};
  gmtime_r(&now, &utc);
  std::array<char, 1024> buffer{};
  std::string text(buffer.data(),
                   std::strftime(buffer.data(), buffer.size(), format.str().c_str(), &utc));
  require_utf8(text, "the date");
  return Value::string(MarkedText(std::move(text), !format.user_ranges().empty()));
}

/// Gives nothing at the first call, and its separator from then on.
class Joiner final : public Object {
 public:
  explicit Joiner(MarkedText separator) : separator_(Value::string(std::move(separator))) {}

  std::string_view type_name() const override { return "a joiner"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& /*arguments*/, Context& /*context*/) override {
    return std::exchange(next_, separator_);
  }

 private:
  Value separator_;
  Value next_ = Value::string("");
};

constexpr Builtin kFunctions[] = {
    {"dict", "*", function_dict},
    {"joiner", "sep",
     [](const Call& c) { return Value::object(std::make_shared<Joiner>(c.text_or(0, ", "))); }},
    {"namespace", "*", function_namespace},
    {"raise_exception", "message", function_raise_exception},
    {"range", "start stop step", function_range},
    {"strftime_now", "format", function_strftime_now},
};

}  // namespace

std::span<const Builtin> functions() { return kFunctions; }

}  // namespace paceline::jinja
