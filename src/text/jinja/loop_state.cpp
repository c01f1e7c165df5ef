#include "text/jinja/loop_state.h"

#include "text/jinja/builtins.h"
#include "text/jinja/context.h"
#include "text/jinja/operators.h"

namespace paceline::jinja {

Value LoopState::attribute(std::string_view name) {
  const Items& items = items_.as_items();
  const std::int64_t length = std::ssize(items);
  if (name == "index0") return Value::integer(index_);
  if (name == "index") return Value::integer(index_ + 1);
  if (name == "first") return Value::boolean(index_ == 0);
  if (name == "last") return Value::boolean(index_ + 1 == length);
  if (name == "length") return Value::integer(length);
  if (name == "revindex0") return Value::integer(length - index_ - 1);
  if (name == "revindex") return Value::integer(length - index_);
  if (name == "depth0") return Value::integer(level_);
  if (name == "depth") return Value::integer(level_ + 1);
  if (name == "previtem" && index_ > 0) return items[index_ - 1];
  if (name == "nextitem" && index_ + 1 < length) return items[index_ + 1];

  static constexpr Builtin kCycle = {"cycle", "*", [](const Call& call) {
                                       const Items& choices = call.arguments.positional;
                                       if (choices.empty()) reject("`loop.cycle` needs arguments");
                                       auto& loop = static_cast<LoopState&>(call.self.as_object());
                                       return choices[loop.index_ % std::ssize(choices)];
                                     }};
  static constexpr Builtin kChanged = {
      "changed", "*", [](const Call& call) {
        auto& loop = static_cast<LoopState&>(call.self.as_object());
        return Value::boolean(loop.has_changed(call.arguments.positional, call.context));
      }};
  if (name == "cycle") return bind_builtin(kCycle, as_value());
  if (name == "changed") return bind_builtin(kChanged, as_value());
  return {};
}

Value LoopState::call(const Arguments& arguments, Context& /*context*/) {
  if (!recurse_) reject("only a loop marked `recursive` can be called");
  if (arguments.positional.size() != 1) reject("`loop` takes one argument");
  return recurse_(arguments.positional[0]);
}

bool LoopState::has_changed(const Items& values, Context& context) {
  if (memory_.is_undefined()) memory_ = context.new_namespace();
  const Value now = Value::list(values);
  const bool changed = !equal(memory_.as_object().attribute("last"), now, context);
  memory_.as_object().assign("last", now);
  return changed;
}

}  // namespace paceline::jinja
