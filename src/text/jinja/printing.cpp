#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "support/unicode.h"
#include "text/jinja/context.h"
#include "text/jinja/operators.h"

namespace paceline::jinja {
namespace {

std::string spell_real(double value) {
  if (std::isnan(value)) return "nan";
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == text.npos) text += ".0";
  return text;
}

/// The escapes that Python and JSON share.
bool append_short_escape(char32_t code, char quote, std::string& out) {
  const char letter = code == '\n' ? 'n' : code == '\r' ? 'r' : code == '\t' ? 't' : '\0';
  if (letter == '\0' && code != '\\' && code != static_cast<char32_t>(quote)) return false;
  out += '\\';
  out += letter != '\0' ? letter : static_cast<char>(code);
  return true;
}

void write_python_string(const MarkedText& text, TextBuilder& out) {
  const auto has = [&](char mark) { return text.str().find(mark) != std::string::npos; };
  const std::string quote = has('\'') && !has('"') ? "\"" : "'";
  out.add(quote);
  out.add(text.map_characters([&](char32_t code, std::string& escaped) {
    if (append_short_escape(code, quote[0], escaped)) return;
    if (is_printable(code)) return append_utf8(code, escaped);
    const unsigned number = code;
    escaped += code < 0x100     ? fmt::format("\\x{:02x}", number)
               : code < 0x10000 ? fmt::format("\\u{:04x}", number)
                                : fmt::format("\\U{:08x}", number);
  }));
  out.add(quote);
}

void write_repr(const Value& value, TextBuilder& out) {
  if (value.is_string()) return write_python_string(value.as_text(), out);
  if (value.is_undefined()) return out.add("Undefined");
  print(value, out);
}

void print_items(const Value& value, TextBuilder& out) {
  const bool is_tuple = value.kind() == Value::Kind::tuple;
  std::string_view separator;
  out.add(is_tuple ? "(" : "[");
  for (const Value& item : value.as_items()) {
    out.add(std::exchange(separator, ", "));
    write_repr(item, out);
  }
  out.add(!is_tuple ? "]" : value.as_items().size() == 1 ? ",)" : ")");
}

void print_entries(const Entries& entries, TextBuilder& out) {
  std::string_view separator;
  out.add("{");
  for (const auto& [key, value] : entries) {
    out.add(std::exchange(separator, ", "));
    write_repr(key, out);
    out.add(": ");
    write_repr(value, out);
  }
  out.add("}");
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Context& context) : style_(style), context_(context) {}

  MarkedText take() { return out_.take(); }

  void write(const Value& value) {
    context_.spend(1);
    if (value.is_string()) return write_string(value.as_text());
    if (value.is_dict()) return write_object(value.as_entries());
    if (!value.has_items()) return out_.add(spell_scalar(value));
    const Items& items = value.as_items();
    write_container("[]", items.size(), [&](std::size_t i) { write(items[i]); });
  }

 private:
  static std::string spell_scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.kind() == Value::Kind::boolean) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.refuse("a value that JSON can hold");
    if (std::isnan(value.as_real())) return "NaN";
    if (std::isinf(value.as_real())) return value.as_real() > 0 ? "Infinity" : "-Infinity";
    return to_text(value).str();
  }

  void write_string(const MarkedText& text) {
    out_.add("\"");
    out_.add(text.map_characters([&](char32_t code, std::string& escaped) {
      const auto add_unit = [&](unsigned unit) { escaped += fmt::format("\\u{:04x}", unit); };
      if (append_short_escape(code, '"', escaped)) return;
      if (code == '\b' || code == '\f') {
        escaped += code == '\b' ? "\\b" : "\\f";
      } else if (code >= ' ' && (code < 0x7F || !style_.ensure_ascii)) {
        append_utf8(code, escaped);
      } else if (code < 0x10000) {
        add_unit(code);
      } else {
        add_unit(0xD800 + ((code - 0x10000) >> 10));
        add_unit(0xDC00 + (code & 0x3FF));
      }
    }));
    out_.add("\"");
  }

  void write_object(Entries entries) {
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(), [&](const auto& a, const auto& b) {
        return std::is_lt(compare(a.first, b.first, context_));
      });
    }
    write_container("{}", entries.size(), [&](std::size_t i) {
      const Value& key = entries[i].first;
      write_string(key.is_string() ? key.as_text() : MarkedText(spell_scalar(key)));
      out_.add(style_.key_separator);
      write(entries[i].second);
    });
  }

  void write_container(std::string_view brackets, std::size_t size,
                       FunctionRef<void(std::size_t)> write_member) {
    out_.add(brackets.substr(0, 1));
    ++depth_;
    for (std::size_t i = 0; i < size; ++i) {
      if (i > 0) out_.add(style_.item_separator);
      break_line();
      write_member(i);
    }
    --depth_;
    if (size > 0) break_line();
    out_.add(brackets.substr(1));
  }

  void break_line() {
    if (!style_.indent) return;
    out_.add("\n");
    out_.repeat(*style_.indent, depth_);
  }

  const JsonStyle& style_;
  Context& context_;
  TextBuilder out_;
  int depth_ = 0;
};

}  // namespace

void print(const Value& value, TextBuilder& out) {
  switch (value.kind()) {
    case Value::Kind::undefined:
      return;
    case Value::Kind::none:
      return out.add("None");
    case Value::Kind::boolean:
      return out.add(value.truthy() ? "True" : "False");
    case Value::Kind::integer:
      return out.add(std::to_string(value.as_integer()));
    case Value::Kind::real:
      return out.add(spell_real(value.as_real()));
    case Value::Kind::string:
      return out.add(value.as_text());
    case Value::Kind::dict:
      return print_entries(value.as_entries(), out);
    case Value::Kind::object:
      return out.add(fmt::format("<{}>", value.type_name()));
    default:
      return print_items(value, out);
  }
}

MarkedText to_text(const Value& value) {
  TextBuilder out;
  print(value, out);
  return out.take();
}

MarkedText to_repr(const Value& value) {
  TextBuilder out;
  write_repr(value, out);
  return out.take();
}

MarkedText escape_html(const Value& value) {
  if (value.is_markup()) return value.as_text();
  return to_text(value).map_characters([](char32_t code, std::string& out) {
    if (code == '&' || code == '<' || code == '>') {
      out += code == '&' ? "&amp;" : code == '<' ? "&lt;" : "&gt;";
    } else if (code == '"' || code == '\'') {
      out += code == '"' ? "&#34;" : "&#39;";
    } else {
      append_utf8(code, out);
    }
  });
}

MarkedText to_json(const Value& value, const JsonStyle& style, Context& context) {
  JsonWriter writer(style, context);
  writer.write(value);
  return writer.take();
}

}  // namespace paceline::jinja
