#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/refusal.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::server {

void Places::Claim::grow_to(std::int64_t count) {
  // No retry could help, so this is the caller's mistake.
  if (count > places_.total_) {
    fail(ErrorKind::invalid_argument, "prompt lists {} prompts, but the queue has only {} places",
         count, places_.total_);
  }
  std::int64_t taken = places_.taken_;
  do {
    if (taken + count - held_ > places_.total_) {
      throw Refusal(429, fmt::format("the queue is full: {} of its {} places are taken", taken,
                                     places_.total_));
    }
  } while (!places_.taken_.compare_exchange_weak(taken, taken + count - held_));
  held_ = count;
}

void Places::Claim::release() { places_.taken_ -= std::exchange(held_, 0); }

ServedModel& Service::pick(const std::optional<std::string>& name, Task task) {
  const auto found = std::ranges::find_if(
      models, [&](const auto& model) { return model.name == name || model.has_adapter(name); });
  if (found != models.end()) return *found;
  if (!name || options.serves_any_name) {
    const auto able = std::ranges::find_if(
        models, [&](const auto& model) { return model.engine.supports(task); });
    return able != models.end() ? *able : models.front();
  }
  std::vector<std::string> names = options.names;
  for (const ServedModel& model : models)
    names.insert(names.end(), model.adapters.begin(), model.adapters.end());
  throw Refusal(404,
                fmt::format("model {} does not exist; this server has '{}'", quote_for_error(*name),
                            fmt::join(names, "', '")),
                "model_not_found", "model");
}

void Service::warn_of_unknown_field(const std::string& name) {
  constexpr std::size_t kMostWarnings = 10;
  if (unknown_fields.size() == kMostWarnings) return;
  const auto [quoted, is_new] = unknown_fields.insert(quote_for_error(name));
  if (is_new) options.log(fmt::format("warning: ignoring the unknown field {}", *quoted));
}

}  // namespace paceline::server
