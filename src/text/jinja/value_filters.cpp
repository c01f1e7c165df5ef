#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/unicode.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

/// Markup stays markup through the filters that only reshape its text.
Value like_self(const Call& call, MarkedText text) {
  return call.self.is_markup() ? Value::markup(std::move(text)) : Value::string(std::move(text));
}

Value filter_default(const Call& call) {
  if (!call.self.is_undefined() && (call.self.truthy() || !call[1].truthy())) return call.self;
  return call.arguments.positional.empty() ? Value::string("") : call[0];
}

Value filter_escape(const Call& call) { return Value::markup(escape_html(call.self)); }

Value filter_abs(const Call& call) {
  if (!call.self.is_whole()) return Value::real(std::abs(call.self.as_real()));
  const Operator op = call.self.as_integer() < 0 ? Operator::subtract : Operator::add;
  return operate(op, Value::integer(0), call.self, call.context);
}

/// The whole string as a number, but for white space and a plus sign.
template <class Number, class... Base>
std::optional<Number> read_number(const Value& value, Base... base) {
  if (!value.is_string()) return std::nullopt;
  std::string text = strip(value.as_text(), {}, Side::both).str();
  if (text.starts_with('+')) text.erase(0, 1);
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> real_of(const Value& value) {
  value.require_defined();
  return value.is_number() ? value.as_real() : read_number<double>(value);
}

Value filter_float(const Call& call) {
  if (const auto number = real_of(call.self)) return Value::real(*number);
  return call[0].is_undefined() ? Value::real(0) : call[0];
}

Value filter_int(const Call& call) {
  if (call.self.is_whole()) return Value::integer(call.self.as_integer());
  const int base = static_cast<int>(std::clamp<std::int64_t>(call.integer_or(1, 10), 2, 36));
  if (const auto whole = read_number<std::int64_t>(call.self, base)) return Value::integer(*whole);
  if (const auto number = real_of(call.self); number && std::isfinite(*number)) {
    return Value::integer(truncate_to_integer(Value::real(*number)));
  }
  return call[0].is_undefined() ? Value::integer(0) : call[0];
}

Value filter_round(const Call& call) {
  const std::int64_t digits = std::clamp<std::int64_t>(call.integer_or(0, 0), -300, 300);
  const std::string method = call.text_or(1, "common").str();
  const double number = call.self.as_real();
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method == "ceil") return Value::real(std::ceil(number * scale) / scale);
  if (method == "floor") return Value::real(std::floor(number * scale) / scale);
  if (method != "common") reject("`round` takes common, ceil or floor as its method");
  if (digits < 0) {
    const double unit = std::round(1 / scale);
    const Value rounded = Value::real(std::nearbyint(number / unit) * unit);
    return call.self.is_whole() ? Value::integer(truncate_to_integer(rounded)) : rounded;
  }
  if (call.self.is_whole()) return call.self;
  // Through decimal digits, as in Python: scaling first would round twice.
  return Value::real(*real_of(Value::string(fmt::format("{:.{}f}", number, digits))));
}

Value filter_format(const Call& call) {
  Entries named;
  for (const auto& [name, value] : call.arguments.named) {
    set_entry(named, Value::string(name), value, call.context);
  }
  const Value values = named.empty() ? Value::list(call.arguments.positional, Value::Kind::tuple)
                                     : Value::dict(std::move(named));
  return format_percent(call.printed(call.self), values);
}

/// A string as it is, or a number as that many spaces.
MarkedText indentation(const Value& width) {
  if (width.is_string()) return width.as_text();
  return pad(MarkedText(), width.as_integer(), MarkedText(" "), Side::left);
}

Value filter_indent(const Call& call) {
  const MarkedText margin = indentation(call[0].is_given() ? call[0] : Value::integer(4));
  MarkedText text = call.self.as_text();
  text.append("\n");
  const Items lines = split_lines(text, false);
  TextBuilder out;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.add("\n");
    if (i == 0 ? call[1].truthy() : lines[i].truthy() || call[2].truthy()) out.add(margin);
    out.add(lines[i].as_text());
  }
  return like_self(call, out.take());
}

Value filter_replace(const Call& call) {
  return Value::string(replace(call.printed(call.self), call.printed(call[0]).str(),
                               call.printed(call[1]), call.integer_or(2, -1)));
}

Value filter_title(const Call& call) {
  return Value::string(capitalize(call.printed(call.self), [](char32_t code) {
    return is_python_space(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos;
  }));
}

Value filter_tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].truthy(), .sort_keys = call[3].truthy()};
  if (call[1].is_given()) {
    style.indent = indentation(call[1]);
    style.item_separator = MarkedText(",");
  }
  if (call[2].is_given()) {
    const Items& separators = call[2].as_items();
    if (separators.size() != 2) reject("`tojson` takes two separators");
    style.item_separator = separators[0].as_text();
    style.key_separator = separators[1].as_text();
  }
  return Value::string(to_json(call.self, style, call.context));
}

Value filter_truncate(const Call& call) {
  const auto bounded = [&](std::size_t i, std::int64_t fallback) {
    return std::clamp<std::int64_t>(call.integer_or(i, fallback), 0, kMaxTextBytes);
  };
  const Value ending = Value::string(call.text_or(2, "..."));
  const std::int64_t length = bounded(0, 255);
  if (length < length_of(ending)) reject("`truncate` needs room for its ending");
  if (length_of(call.self) <= length + bounded(3, 5)) return call.self;
  MarkedText kept = slice_characters(call.self.as_text(), 0, length - length_of(ending));
  if (!call[1].truthy()) kept = kept.slice(0, std::min(kept.str().rfind(' '), kept.size()));
  kept.append(ending.as_text());
  return Value::string(std::move(kept));
}

Value filter_wordcount(const Call& call) {
  const std::string text = call.printed(call.self).str();
  const auto is_gap = [](char32_t code) { return !is_word_character(code); };
  std::int64_t count = 0;
  for (std::size_t at = 0; (at = skip_forward(text, at, is_gap)) < text.size(); ++count) {
    at = skip_forward(text, at, is_word_character);
  }
  return Value::integer(count);
}

constexpr Builtin kValueFilters[] = {
    {"abs", "", filter_abs},
    {"attr", "name",
     [](const Call& c) {
       if (c.self.is_object()) return get_attribute(c.self, c[0], c.context);
       return find_method(c.self, c[0].as_string()).value_or(Value());
     }},
    {"capitalize", "", [](const Call& c) { return like_self(c, capitalize(c.printed(c.self))); }},
    {"center", "width",
     [](const Call& c) {
       return like_self(c,
                        pad(c.printed(c.self), c.integer_or(0, 80), MarkedText(" "), Side::both));
     }},
    {"d", "default_value boolean", filter_default},
    {"default", "default_value boolean", filter_default},
    {"e", "", filter_escape},
    {"escape", "", filter_escape},
    {"float", "default", filter_float},
    {"format", "*", filter_format},
    {"indent", "width first blank", filter_indent},
    {"int", "default base", filter_int},
    {"lower", "", [](const Call& c) { return like_self(c, to_lower(c.printed(c.self))); }},
    {"replace", "old new count", filter_replace},
    {"round", "precision method", filter_round},
    {"safe", "", [](const Call& c) { return Value::markup(c.printed(c.self)); }},
    {"string", "", [](const Call& c) { return like_self(c, c.printed(c.self)); }},
    {"title", "", filter_title},
    {"tojson", "ensure_ascii indent separators sort_keys", filter_tojson},
    {"trim", "chars",
     [](const Call& c) { return like_self(c, strip(c.printed(c.self), c[0], Side::both)); }},
    {"truncate", "length killwords end leeway", filter_truncate},
    {"upper", "", [](const Call& c) { return like_self(c, to_upper(c.printed(c.self))); }},
    {"wordcount", "", filter_wordcount},
};

}  // namespace

std::span<const Builtin> value_filters() { return kValueFilters; }

}  // namespace paceline::jinja
