#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "support/unicode.h"
#include "text/jinja/printing.h"

namespace paceline::jinja {
namespace {

bool is_not_python_space(char32_t code) { return !is_python_space(code); }

bool is_within_line(char32_t code) {
  return !((code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029);
}

void add_part(Items& parts, const MarkedText& text, std::size_t begin, std::size_t end) {
  require_item_count(parts.size() + 1);
  parts.push_back(Value::string(text.slice(begin, end)));
}

Items split_from_left(const MarkedText& text, const Value& separator, std::int64_t limit) {
  const std::string_view source = text.str();
  Items parts;
  std::size_t at = 0;
  if (!separator.is_given()) {
    while ((at = skip_forward(source, at, is_python_space)) < source.size()) {
      const std::size_t end = std::ssize(parts) == limit
                                  ? source.size()
                                  : skip_forward(source, at, is_not_python_space);
      add_part(parts, text, std::exchange(at, end), end);
    }
    return parts;
  }
  while (std::ssize(parts) != limit) {
    const std::size_t end = find_text(source, separator.as_string(), at);
    if (end == source.npos) break;
    add_part(parts, text, at, end);
    at = end + separator.as_string().size();
  }
  add_part(parts, text, at, source.size());
  return parts;
}

Items split_from_right(const MarkedText& text, const Value& separator, std::int64_t limit) {
  const std::string_view source = text.str();
  Items parts;
  std::size_t end = source.size();
  if (separator.is_given()) {
    const std::string& wanted = separator.as_string();
    while (std::ssize(parts) != limit) {
      const std::size_t at = source.substr(0, end).rfind(wanted);
      if (at == source.npos) break;
      add_part(parts, text, at + wanted.size(), std::exchange(end, at));
    }
    add_part(parts, text, 0, end);
  } else {
    while ((end = skip_backward(source, end, is_python_space)) > 0) {
      const std::size_t at =
          std::ssize(parts) == limit ? 0 : skip_backward(source, end, is_not_python_space);
      add_part(parts, text, at, std::exchange(end, at));
    }
  }
  std::reverse(parts.begin(), parts.end());
  return parts;
}

}  // namespace

bool is_python_space(char32_t code) {
  return is_white_space(code) || (code >= 0x1C && code <= 0x1F);
}

std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from) {
  if (wanted.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? text.npos : static_cast<const char*>(found) - text.data();
}

std::size_t offset_of_character(std::string_view text, std::int64_t index) {
  std::size_t at = 0;
  for (; index > 0 && at < text.size(); --index) at += character_at(text, at).size;
  return at;
}

MarkedText slice_characters(const MarkedText& text, std::int64_t first, std::int64_t last) {
  const std::string_view source = text.str();
  const std::size_t begin = offset_of_character(source, first);
  return text.slice(begin, begin + offset_of_character(source.substr(begin), last - first));
}

MarkedText strip(const MarkedText& text, const Value& characters, Side side) {
  const std::string_view source = text.str();
  std::set<char32_t> listed;
  for (std::size_t at = 0; characters.is_given() && at < characters.as_text().size();) {
    const Character character = character_at(characters.as_string(), at);
    listed.insert(character.code);
    at += character.size;
  }
  const auto is_stripped = [&](char32_t code) {
    return characters.is_given() ? listed.contains(code) : is_python_space(code);
  };
  std::size_t begin = 0;
  std::size_t end = source.size();
  while (side != Side::right && begin < end) {
    const Character character = character_at(source, begin);
    if (!is_stripped(character.code)) break;
    begin += character.size;
  }
  while (side != Side::left && begin < end) {
    const Character character = character_before(source, end);
    if (!is_stripped(character.code)) break;
    end -= character.size;
  }
  return text.slice(begin, end);
}

MarkedText pad(const MarkedText& text, std::int64_t width, const MarkedText& fill, Side side) {
  const auto length = static_cast<std::int64_t>(count_characters(text.str()));
  const std::int64_t spare = std::max(width, length) - length;
  const std::int64_t centered = spare / 2 + (spare & width & 1);
  const std::int64_t before = side == Side::left ? spare : side == Side::right ? 0 : centered;
  TextBuilder out;
  out.repeat(fill, before);
  out.add(text);
  out.repeat(fill, spare - before);
  return out.take();
}

Items split(const MarkedText& text, const Value& separator, std::int64_t limit, Side from) {
  if (separator.is_given() && separator.as_string().empty()) reject("the separator is empty");
  return from == Side::right ? split_from_right(text, separator, limit)
                             : split_from_left(text, separator, limit);
}

Items split_lines(const MarkedText& text, bool keep_ends) {
  const std::string_view source = text.str();
  Items lines;
  for (std::size_t at = 0; at < source.size();) {
    const std::size_t end = skip_forward(source, at, is_within_line);
    const std::string_view rest = source.substr(end);
    const std::size_t next = end + (rest.starts_with("\r\n") ? 2 : offset_of_character(rest, 1));
    add_part(lines, text, at, keep_ends ? next : end);
    at = next;
  }
  return lines;
}

Value join(const MarkedText& separator, const Items& items) {
  TextBuilder out;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.add(separator);
    print(items[i], out);
  }
  return out.finish();
}

MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with,
                   std::int64_t limit) {
  const std::string_view source = text.str();
  TextBuilder out;
  std::size_t done = 0;
  for (std::int64_t count = 0; count != limit; ++count) {
    std::size_t at = find_text(source, old, done);
    if (old.empty() && count > 0) {  // It is found before every character, and at the end.
      at = done < source.size() ? done + character_at(source, done).size : source.npos;
    }
    if (at == source.npos) break;
    out.add(text, done, at);
    out.add(with);
    done = at + old.size();
  }
  out.add(text, done, source.size());
  return out.take();
}

MarkedText to_lower(const MarkedText& text) { return text.map_characters(&append_lower); }
MarkedText to_upper(const MarkedText& text) { return text.map_characters(&append_upper); }

MarkedText capitalize(const MarkedText& text, bool (*ends_word)(char32_t)) {
  bool at_start = true;
  return text.map_characters([&](char32_t code, std::string& out) {
    (at_start ? append_upper : append_lower)(code, out);
    at_start = ends_word != nullptr && ends_word(code);
  });
}

bool has_only_case(std::string_view text, bool upper) {
  const auto has = [&](CharacterTest lacks) { return skip_forward(text, 0, lacks) < text.size(); };
  const bool has_upper = has([](char32_t code) { return !is_upper(code); });
  const bool has_lower = has([](char32_t code) { return !is_lower(code); });
  return has_upper == upper && has_lower != upper;
}

}  // namespace paceline::jinja
