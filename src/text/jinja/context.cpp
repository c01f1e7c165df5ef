#include "text/jinja/context.h"

#include <functional>
#include <map>
#include <string>

namespace paceline::jinja {

class Context::Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "a namespace"; }

  Value attribute(std::string_view name) override {
    const auto found = attributes_.find(name);
    return found == attributes_.end() ? Value() : found->second;
  }

  void assign(std::string_view name, const Value& value) override {
    attributes_[std::string(name)] = value;
  }

  void clear() { attributes_.clear(); }

 private:
  std::map<std::string, Value, std::less<>> attributes_;
};

Context::~Context() {
  for (const auto& space : namespaces_) space->clear();
}

void Context::spend(std::size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) reject("rendering passes the limit of {} steps", kMaxSteps);
}

void Context::spend_on(const Value& value) {
  if (value.is_string()) spend_on(value.as_text());
  if (value.has_items()) spend(value.as_items().size());
  if (value.is_dict()) spend(value.as_entries().size());
}

void Context::spend_on(const MarkedText& text) {
  spend(text.size() / 64 + text.user_ranges().size() / 4);
}

Value Context::new_namespace() {
  spend(16);
  return Value::object(namespaces_.emplace_back(std::make_shared<Namespace>()));
}

}  // namespace paceline::jinja
