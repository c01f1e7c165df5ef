#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "text/jinja/value.h"

namespace paceline::jinja {

/// The `loop` variable.
class LoopState final : public Object, public std::enable_shared_from_this<LoopState> {
 public:
  /// Runs a recursive loop's body over other items.
  using Recurse = std::function<Value(const Value& items)>;

  /// `items` is a list, `level` counts from 0, and `recurse` may be empty.
  LoopState(Value items, int level, Recurse recurse)
      : items_(std::move(items)), level_(level), recurse_(std::move(recurse)) {}

  Value as_value() { return Value::object(shared_from_this(), items_.depth()); }
  void move_to(std::int64_t index) { index_ = index; }

  std::string_view type_name() const override { return "a loop"; }
  Value attribute(std::string_view name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments, Context& context) override;

 private:
  bool has_changed(const Items& values, Context& context);

  Value items_;
  std::int64_t index_ = 0;
  int level_;
  Recurse recurse_;
  Value memory_;  ///< A namespace for `changed`, whose argument may be this very loop.
};

}  // namespace paceline::jinja
