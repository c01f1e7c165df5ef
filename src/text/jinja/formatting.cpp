#include "text/jinja/formatting.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "support/unicode.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

struct FieldStyle {
  std::string fill = " ";
  char align = '\0';
  std::string sign;
  bool zeros = false;
  int width = 0;
  int precision = -1;
  char type = '\0';
};

char take_any(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest[0]) == choices.npos) return '\0';
  return std::exchange(rest, rest.substr(1))[0];
}

/// At most four digits, which bounds the field's size.
int take_number(std::string_view& rest) {
  int number = 0;
  for (int i = 0; i < 4; ++i) {
    const char digit = take_any(rest, "0123456789");
    if (digit == '\0') break;
    number = number * 10 + (digit - '0');
  }
  return number;
}

void take_size_and_type(std::string_view& rest, FieldStyle& style) {
  style.width = take_number(rest);
  if (take_any(rest, ".") != '\0') style.precision = take_number(rest);
  style.type = take_any(rest, "srdixXofeEgG");
}

MarkedText spell_field(const Value& value, const FieldStyle& style) {
  const std::string start = fmt::format(
      "{{:{}{}", style.sign, style.zeros && style.width > 0 ? fmt::format("0{}", style.width) : "");
  if (std::string_view("dixXo").find(style.type) != std::string_view::npos) {
    const std::string spec = start + (style.type == 'i' ? 'd' : style.type) + '}';
    return MarkedText(fmt::format(fmt::runtime(spec), truncate_to_integer(value)));
  }
  if (std::string_view("feEgG").find(style.type) != std::string_view::npos) {
    const std::string spec =
        fmt::format("{}.{}{}}}", start, style.precision < 0 ? 6 : style.precision, style.type);
    return MarkedText(fmt::format(fmt::runtime(spec), value.as_real()));
  }
  if (style.type == 'r') return to_repr(value);
  return style.precision < 0 ? to_text(value)
                             : slice_characters(value.as_text(), 0, style.precision);
}

MarkedText format_field(const Value& value, const FieldStyle& style) {
  const Side side = style.align == '<' ? Side::right : style.align == '^' ? Side::both : Side::left;
  return pad(spell_field(value, style), style.width, MarkedText(style.fill), side);
}

[[noreturn]] void refuse_format(const MarkedText& format) {
  reject("the format {} is not supported, or does not fit its arguments",
         quote_for_error(format.str()));
}

FieldStyle take_percent_style(std::string_view& rest) {
  FieldStyle style;
  while (const char flag = take_any(rest, "-+ 0")) {
    if (flag == '-') style.align = '<';
    if (flag == '0') style.zeros = true;
    if (flag == '+' || flag == ' ') style.sign = flag;
  }
  take_size_and_type(rest, style);
  return style;
}

FieldStyle take_brace_style(std::string_view& rest, const Value& value) {
  FieldStyle style;
  const bool as_repr = take_any(rest, "!") != '\0' && take_any(rest, "rs") == 'r';
  if (take_any(rest, ":") != '\0') {
    const std::size_t fill_size = offset_of_character(rest, 1);
    if (rest.find_first_of("<>^", fill_size) == fill_size && rest[0] != '}') {
      style.fill = std::exchange(rest, rest.substr(fill_size)).substr(0, fill_size);
    }
    style.align = take_any(rest, "<>^");
    if (const char sign = take_any(rest, "+ ")) style.sign = sign;
    style.zeros = take_any(rest, "0") != '\0';
    take_size_and_type(rest, style);
  }
  if (as_repr) style.type = 'r';
  if (style.type == '\0' && value.kind() == Value::Kind::integer) style.type = 'd';
  if (style.type == '\0' && value.is_number() && style.precision >= 0) style.type = 'g';
  if (style.align == '\0' && !value.is_number()) style.align = '<';
  return style;
}

const Value* find_field(std::string_view name, const Arguments& arguments, std::size_t& next) {
  for (const auto& [key, value] : arguments.named) {
    if (key == name) return &value;
  }
  std::size_t index = arguments.positional.size();
  const char* end = name.data() + name.size();
  if (name.empty()) {
    index = next++;
  } else if (std::from_chars(name.data(), end, index).ptr != end) {
    return nullptr;
  }
  return index < arguments.positional.size() ? &arguments.positional[index] : nullptr;
}

}  // namespace

Value format_percent(const MarkedText& format, const Value& values) {
  const Items items = values.kind() == Value::Kind::tuple ? values.as_items() : Items{values};
  const std::string_view source = format.str();
  TextBuilder out;
  std::size_t used = 0;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = source.find('%', done)) != source.npos;) {
    out.add(format, done, at);
    std::string_view rest = source.substr(at + 1);
    if (take_any(rest, "%") != '\0') {
      out.add(format, at, at + 1);
    } else {
      const Value* value = nullptr;
      if (take_any(rest, "(") != '\0' && rest.find(')') != rest.npos) {
        const std::string_view name = rest.substr(0, rest.find(')'));
        rest.remove_prefix(name.size() + 1);
        for (const auto& [key, entry] : values.as_entries()) {
          if (key.is_string() && key.as_string() == name) value = &entry;
        }
      } else if (used < items.size()) {
        value = &items[used++];
      }
      const FieldStyle style = take_percent_style(rest);
      if (value == nullptr || style.type == '\0') refuse_format(format);
      out.add(format_field(*value, style));
    }
    done = source.size() - rest.size();
  }
  if (used < items.size() && !values.is_dict()) refuse_format(format);
  out.add(format, done, source.size());
  return out.finish();
}

Value format_braces(const MarkedText& format, const Arguments& arguments) {
  const std::string_view source = format.str();
  TextBuilder out;
  std::size_t next = 0;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = source.find_first_of("{}", done)) != source.npos;) {
    out.add(format, done, at);
    std::string_view rest = source.substr(at + 1);
    if (take_any(rest, source.substr(at, 1)) != '\0') {
      out.add(format, at, at + 1);
    } else {
      const std::string_view name = rest.substr(0, rest.find_first_of("!:}"));
      rest.remove_prefix(name.size());
      const Value* value = find_field(name, arguments, next);
      if (source[at] == '}' || value == nullptr) refuse_format(format);
      const FieldStyle style = take_brace_style(rest, *value);
      if (take_any(rest, "}") == '\0') refuse_format(format);
      out.add(format_field(*value, style));
    }
    done = source.size() - rest.size();
  }
  out.add(format, done, source.size());
  return out.finish();
}

}  // namespace paceline::jinja
