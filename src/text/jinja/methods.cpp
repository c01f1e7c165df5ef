#include <algorithm>

#include "support/unicode.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

/// The part of the string between the `start` and `end` that follow a search's first argument.
std::string_view searched_part(const Call& call) {
  const std::string_view text = call.self.as_string();
  const auto offset = [&](std::size_t i, std::size_t fallback) {
    if (!call[i].is_given()) return fallback;
    const std::int64_t index = call[i].as_integer();
    return offset_of_character(text, index < 0 ? index + length_of(call.self) : index);
  };
  const std::size_t begin = offset(1, 0);
  return text.substr(begin, std::max(begin, offset(2, text.size())) - begin);
}

template <Side kSide>
Value method_has_affix(const Call& call) {
  const std::string_view text = searched_part(call);
  const Items choices = call[0].is_string() ? Items{call[0]} : call[0].as_items();
  return Value::boolean(std::any_of(choices.begin(), choices.end(), [&](const Value& affix) {
    return kSide == Side::left ? text.starts_with(affix.as_string())
                               : text.ends_with(affix.as_string());
  }));
}

template <Side kSide>
Value method_remove_affix(const Call& call) {
  if (!method_has_affix<kSide>(call).truthy()) return call.self;
  const MarkedText& text = call.self.as_text();
  const std::size_t size = call[0].as_string().size();
  return Value::string(kSide == Side::left ? text.slice(size, text.size())
                                           : text.slice(0, text.size() - size));
}

template <Side kFrom, bool kMustFind>
Value method_find(const Call& call) {
  const std::string_view part = searched_part(call);
  const std::string& wanted = call[0].as_string();
  const std::size_t at = kFrom == Side::left ? find_text(part, wanted, 0) : part.rfind(wanted);
  if (at == part.npos && kMustFind) reject("{} is not in the string", quote_for_error(wanted));
  if (at == part.npos) return Value::integer(-1);
  const std::string_view before(call.self.as_string().data(), part.data() + at);
  return Value::integer(static_cast<std::int64_t>(count_characters(before)));
}

Value method_count_text(const Call& call) {
  const std::string_view part = searched_part(call);
  const std::string& wanted = call[0].as_string();
  if (wanted.empty()) return Value::integer(static_cast<std::int64_t>(count_characters(part)) + 1);
  std::int64_t count = 0;
  for (std::size_t at = 0; (at = find_text(part, wanted, at)) != part.npos; at += wanted.size()) {
    ++count;
  }
  return Value::integer(count);
}

template <Side kSide>
Value method_strip(const Call& call) {
  return Value::string(strip(call.self.as_text(), call[0], kSide));
}

template <Side kSide>
Value method_pad(const Call& call) {
  return Value::string(pad(call.self.as_text(), call[0].as_integer(), call.text_or(1, " "), kSide));
}

template <Side kFrom>
Value method_split(const Call& call) {
  return Value::list(split(call.self.as_text(), call[0], call.integer_or(1, -1), kFrom));
}

template <Side kFrom>
Value method_partition(const Call& call) {
  const MarkedText& text = call.self.as_text();
  Items parts = split(text, Value::string(call[0].as_text()), 1, kFrom);
  if (parts.size() == 1) {
    parts.insert(kFrom == Side::left ? parts.end() : parts.begin(), 2, Value::string(""));
  } else {
    const std::size_t at = parts[0].as_text().size();
    parts.insert(parts.begin() + 1, Value::string(text.slice(at, at + call[0].as_text().size())));
  }
  return Value::list(std::move(parts), Value::Kind::tuple);
}

Value method_zfill(const Call& call) {
  const MarkedText& text = call.self.as_text();
  const int signs = text.str().find_first_of("+-") == 0 ? 1 : 0;
  const std::int64_t width = std::max<std::int64_t>(call[0].as_integer(), 0) - signs;
  MarkedText filled = text.slice(0, signs);
  filled.append(pad(text.slice(signs, text.size()), width, MarkedText("0"), Side::left));
  return Value::string(std::move(filled));
}

Value method_join(const Call& call) {
  const Items items = iterate(call[0], call.context);
  for (const Value& item : items) {
    if (!item.is_string()) item.refuse("strings to join");
  }
  return join(call.self.as_text(), items);
}

template <CharacterTest kTest>
Value method_is_all(const Call& call) {
  const std::string& text = call.self.as_string();
  return Value::boolean(!text.empty() && skip_forward(text, 0, kTest) == text.size());
}

bool is_letter_or_digit(char32_t code) { return is_letter(code) || is_digit(code); }
bool is_uncased(char32_t code) { return !is_upper(code) && !is_lower(code); }

constexpr Builtin kStringMethods[] = {
    {"capitalize", "", [](const Call& c) { return Value::string(capitalize(c.self.as_text())); }},
    {"center", "width fillchar", method_pad<Side::both>},
    {"count", "sub start end", method_count_text},
    {"endswith", "suffix start end", method_has_affix<Side::right>},
    {"find", "sub start end", method_find<Side::left, false>},
    {"format", "*", [](const Call& c) { return format_braces(c.self.as_text(), c.arguments); }},
    {"index", "sub start end", method_find<Side::left, true>},
    {"isalnum", "", method_is_all<is_letter_or_digit>},
    {"isalpha", "", method_is_all<is_letter>},
    {"isdecimal", "", method_is_all<is_digit>},
    {"isdigit", "", method_is_all<is_digit>},
    {"islower", "",
     [](const Call& c) { return Value::boolean(has_only_case(c.self.as_string(), false)); }},
    {"isspace", "", method_is_all<is_python_space>},
    {"isupper", "",
     [](const Call& c) { return Value::boolean(has_only_case(c.self.as_string(), true)); }},
    {"join", "iterable", method_join},
    {"ljust", "width fillchar", method_pad<Side::right>},
    {"lower", "", [](const Call& c) { return Value::string(to_lower(c.self.as_text())); }},
    {"lstrip", "chars", method_strip<Side::left>},
    {"partition", "sep", method_partition<Side::left>},
    {"removeprefix", "prefix", method_remove_affix<Side::left>},
    {"removesuffix", "suffix", method_remove_affix<Side::right>},
    {"replace", "old new count",
     [](const Call& c) {
       return Value::string(
           replace(c.self.as_text(), c[0].as_string(), c[1].as_text(), c.integer_or(2, -1)));
     }},
    {"rfind", "sub start end", method_find<Side::right, false>},
    {"rindex", "sub start end", method_find<Side::right, true>},
    {"rjust", "width fillchar", method_pad<Side::left>},
    {"rpartition", "sep", method_partition<Side::right>},
    {"rsplit", "sep maxsplit", method_split<Side::right>},
    {"rstrip", "chars", method_strip<Side::right>},
    {"split", "sep maxsplit", method_split<Side::left>},
    {"splitlines", "keepends",
     [](const Call& c) { return Value::list(split_lines(c.self.as_text(), c[0].truthy())); }},
    {"startswith", "prefix start end", method_has_affix<Side::left>},
    {"strip", "chars", method_strip<Side::both>},
    {"title", "",
     [](const Call& c) { return Value::string(capitalize(c.self.as_text(), is_uncased)); }},
    {"upper", "", [](const Call& c) { return Value::string(to_upper(c.self.as_text())); }},
    {"zfill", "width", method_zfill},
};

Value method_get(const Call& call) {
  const Value* found = find_entry(call.self.as_entries(), call[0], call.context);
  if (found != nullptr) return *found;
  return call.arguments.positional.size() > 1 ? call[1] : Value::none();
}

Value method_values(const Call& call) {
  Items values;
  for (const auto& entry : call.self.as_entries()) values.push_back(entry.second);
  return Value::list(std::move(values));
}

Value method_copy(const Call& call) { return call.self; }

constexpr Builtin kDictMethods[] = {
    {"copy", "", method_copy},
    {"get", "key default", method_get},
    {"items", "", [](const Call& c) { return Value::list(pairs_of(c.self.as_entries())); }},
    {"keys", "", [](const Call& c) { return Value::list(iterate(c.self, c.context)); }},
    {"values", "", method_values},
};

Value method_count_items(const Call& call) {
  const Items& items = call.self.as_items();
  return Value::integer(std::count_if(items.begin(), items.end(), [&](const Value& item) {
    return equal(item, call[0], call.context);
  }));
}

Value method_index_item(const Call& call) {
  const Items& items = call.self.as_items();
  for (std::int64_t i = 0; i < std::ssize(items); ++i) {
    if (equal(items[i], call[0], call.context)) return Value::integer(i);
  }
  reject("the value is not in the list");
}

constexpr Builtin kListMethods[] = {
    {"copy", "", method_copy},
    {"count", "value", method_count_items},
    {"index", "value", method_index_item},
};

}  // namespace

std::span<const Builtin> string_methods() { return kStringMethods; }

std::span<const Builtin> container_methods(const Value& self) {
  if (self.is_dict()) return kDictMethods;
  if (self.has_items()) return kListMethods;
  return {};
}

}  // namespace paceline::jinja
