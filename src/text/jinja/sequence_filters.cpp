#include <algorithm>
#include <charconv>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/context.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

Value generator(Items items) { return Value::list(std::move(items), Value::Kind::generator); }

/// The part of an item that a path such as `function.name` or `0` names; with no path, the item.
Value follow_path(Value item, const Value& path, Context& context, const Value& fallback = {}) {
  if (!path.is_given()) return item;
  const Items keys =
      path.is_string() ? split(path.as_text(), Value::string("."), -1, Side::left) : Items{path};
  for (Value key : keys) {
    if (key.is_string() && key.truthy()) {
      const std::string& name = key.as_string();
      std::int64_t index = 0;
      const char* end = name.data() + name.size();
      if (std::from_chars(name.data(), end, index).ptr == end) key = Value::integer(index);
    }
    item = get_item(item, key, context);
    if (item.is_undefined() && fallback.is_given()) item = fallback;
  }
  return item;
}

Value fold_case(const Value& key, const Value& case_sensitive, Context& context) {
  if (!key.is_string() || case_sensitive.truthy()) return key;
  context.spend_on(key);
  return Value::string(to_lower(key.as_text()));
}

/// Each item after what it is compared by.
Entries with_keys(const Items& items, const Value& path, const Value& case_sensitive,
                  Context& context, const Value& fallback = {}) {
  Entries keyed;
  for (const Value& item : items) {
    const Value key = follow_path(item, path, context, fallback);
    keyed.emplace_back(fold_case(key, case_sensitive, context), item);
  }
  return keyed;
}

void sort_by_key(Entries& keyed, bool reverse, Context& context) {
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    const std::partial_ordering order = compare(a.first, b.first, context);
    return reverse ? std::is_gt(order) : std::is_lt(order);
  });
}

Items without_keys(const Entries& keyed) {
  Items items;
  for (const auto& entry : keyed) items.push_back(entry.second);
  return items;
}

Value filter_sort(const Call& call) {
  const Items paths = call[2].is_string()
                          ? split(call[2].as_text(), Value::string(","), -1, Side::left)
                          : Items{call[2]};
  Entries keyed;
  for (const Value& item : iterate(call.self, call.context)) {
    Items keys;
    for (const Value& path : paths) {
      keys.push_back(fold_case(follow_path(item, path, call.context), call[1], call.context));
    }
    keyed.emplace_back(Value::list(std::move(keys)), item);
  }
  sort_by_key(keyed, call[0].truthy(), call.context);
  return Value::list(without_keys(keyed));
}

Value filter_dictsort(const Call& call) {
  const Value position = Value::integer(call.text_or(1, "key").str() == "value" ? 1 : 0);
  Entries keyed = with_keys(pairs_of(call.self.as_entries()), position, call[0], call.context);
  sort_by_key(keyed, call[2].truthy(), call.context);
  return Value::list(without_keys(keyed));
}

Value filter_groupby(const Call& call) {
  Entries keyed =
      with_keys(iterate(call.self, call.context), call[0], call[2], call.context, call[1]);
  sort_by_key(keyed, false, call.context);
  Items groups;
  for (auto first = keyed.begin(); first != keyed.end();) {
    const auto last = std::find_if(first + 1, keyed.end(), [&](const auto& entry) {
      return !equal(entry.first, first->first, call.context);
    });
    groups.push_back(Value::list({follow_path(first->second, call[0], call.context, call[1]),
                                  Value::list(without_keys({first, last}))},
                                 Value::Kind::tuple));
    first = last;
  }
  return Value::list(std::move(groups));
}

Value filter_unique(const Call& call) {
  Entries seen;
  for (auto& entry : with_keys(iterate(call.self, call.context), call[1], call[0], call.context)) {
    if (find_entry(seen, entry.first, call.context) == nullptr) seen.push_back(std::move(entry));
  }
  return generator(without_keys(seen));
}

Value first_of(const Items& items) {
  return items.empty() ? Value::undefined("the sequence is empty") : items.front();
}

Value extreme(const Call& call, bool largest) {
  Entries keyed = with_keys(iterate(call.self, call.context), call[1], call[0], call.context);
  sort_by_key(keyed, largest, call.context);
  return first_of(without_keys(keyed));
}

Items reversed(const Call& call) {
  Items items = iterate(call.self, call.context);
  std::reverse(items.begin(), items.end());
  return items;
}

/// The first or last item, without visiting those of a list.
Value end_item(const Call& call, bool last) {
  if (call.self.has_items())
    return get_item(call.self, Value::integer(last ? -1 : 0), call.context);
  return first_of(last ? reversed(call) : iterate(call.self, call.context));
}

Arguments arguments_after(const Call& call, std::size_t count) {
  const std::span<const Value> all = call.arguments.positional;
  const std::span<const Value> rest = all.subspan(std::min(count, all.size()));
  return {Items(rest.begin(), rest.end()), call.arguments.named};
}

/// Jinja's `map` and `select` take anything false, such as none, for an empty list.
Items iterate_leniently(const Call& call) {
  return call.self.truthy() ? iterate(call.self, call.context) : Items();
}

Value filter_map(const Call& call) {
  Items items = iterate_leniently(call);
  if (!call.arguments.positional.empty()) {
    // Each `map` would hand the next one its arguments, and recurse as deep as they are many.
    if (call[0].as_string() == "map" && call[1].is_string() && call[1].as_string() == "map") {
      reject("`map` is nested more than two levels deep");
    }
    const Arguments rest = arguments_after(call, 1);
    for (Value& item : items) item = apply_filter(call[0].as_string(), item, rest, call.context);
    return generator(std::move(items));
  }
  Value path;
  Value fallback;
  for (const auto& [name, value] : call.arguments.named) {
    if (name != "attribute" && name != "default")
      reject("`map` takes only `attribute` and `default` by name");
    (name == "attribute" ? path : fallback) = value;
  }
  if (!path.is_given()) reject("`map` needs a filter or an attribute");
  for (Value& item : items) item = follow_path(item, path, call.context, fallback);
  return generator(std::move(items));
}

template <bool kKeepsPassing, bool kByAttribute>
Value filter_select(const Call& call) {
  constexpr std::size_t kTestAt = kByAttribute ? 1 : 0;
  const Arguments rest = arguments_after(call, kTestAt + 1);
  Items items = iterate_leniently(call);
  std::erase_if(items, [&](const Value& item) {
    const Value subject = kByAttribute ? follow_path(item, call[0], call.context) : item;
    if (call[kTestAt].is_undefined()) return subject.truthy() != kKeepsPassing;
    return apply_test(call[kTestAt].as_string(), subject, rest, call.context) != kKeepsPassing;
  });
  return generator(std::move(items));
}

Value filter_join(const Call& call) {
  Items items = iterate(call.self, call.context);
  for (Value& item : items) item = follow_path(item, call[1], call.context);
  return join(call.printed(call[0]), items);
}

Value filter_sum(const Call& call) {
  Value total = call[1].is_undefined() ? Value::integer(0) : call[1];
  for (const Value& item : iterate(call.self, call.context)) {
    total = operate(Operator::add, total, follow_path(item, call[0], call.context), call.context);
  }
  return total;
}

std::int64_t group_count(const Call& call) {
  const std::int64_t count = call[0].as_integer();
  if (count <= 0) reject("the number to group by must be positive, not {}", count);
  require_item_count(count);
  call.context.spend(count);
  return count;
}

Value filter_batch(const Call& call) {
  const Items items = iterate(call.self, call.context);
  const std::int64_t size = group_count(call);
  Items batches;
  for (std::int64_t at = 0; at < std::ssize(items); at += size) {
    Items batch(items.begin() + at, items.begin() + std::min(at + size, std::ssize(items)));
    if (call[1].is_given()) batch.resize(size, call[1]);
    batches.push_back(Value::list(std::move(batch)));
  }
  return generator(std::move(batches));
}

Value filter_slice(const Call& call) {
  const Items items = iterate(call.self, call.context);
  const std::int64_t count = group_count(call);
  Items slices;
  auto next = items.begin();
  for (std::int64_t i = 0; i < count; ++i) {
    const bool is_long = i < std::ssize(items) % count;
    Items slice(next, next + std::ssize(items) / count + (is_long ? 1 : 0));
    next += std::ssize(slice);
    if (!is_long && call[1].is_given()) slice.push_back(call[1]);
    slices.push_back(Value::list(std::move(slice)));
  }
  return generator(std::move(slices));
}

Value filter_length(const Call& call) { return Value::integer(length_of(call.self)); }

constexpr Builtin kSequenceFilters[] = {
    {"batch", "linecount fill_with", filter_batch},
    {"count", "", filter_length},
    {"dictsort", "case_sensitive by reverse", filter_dictsort},
    {"first", "", [](const Call& c) { return end_item(c, false); }},
    {"groupby", "attribute default case_sensitive", filter_groupby},
    {"items", "",
     [](const Call& c) {
       return generator(c.self.is_undefined() ? Items() : pairs_of(c.self.as_entries()));
     }},
    {"join", "d attribute", filter_join},
    {"last", "", [](const Call& c) { return end_item(c, true); }},
    {"length", "", filter_length},
    {"list", "", [](const Call& c) { return Value::list(iterate(c.self, c.context)); }},
    {"map", "*", filter_map},
    {"max", "case_sensitive attribute", [](const Call& c) { return extreme(c, true); }},
    {"min", "case_sensitive attribute", [](const Call& c) { return extreme(c, false); }},
    {"reject", "*", filter_select<false, false>},
    {"rejectattr", "*", filter_select<false, true>},
    {"reverse", "",
     [](const Call& c) {
       return c.self.is_string() ? join(MarkedText(), reversed(c)) : generator(reversed(c));
     }},
    {"select", "*", filter_select<true, false>},
    {"selectattr", "*", filter_select<true, true>},
    {"slice", "slices fill_with", filter_slice},
    {"sort", "reverse case_sensitive attribute", filter_sort},
    {"sum", "attribute start", filter_sum},
    {"unique", "case_sensitive attribute", filter_unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace paceline::jinja
