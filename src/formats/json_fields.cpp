#include "formats/json_fields.h"

#include <cmath>
#include <utility>

#include "support/error.h"
#include "support/files.h"

namespace paceline {

JsonFields::JsonFields(const Json& object, std::string where)
    : object_(&object), where_(std::move(where)) {
  if (!object.is_object()) {
    fail(ErrorKind::bad_model, "{} must be an object, not {}", where_, excerpt(object));
  }
}

const Json* JsonFields::find(const char* key) const {
  const auto member = object_->find(key);
  return member == object_->end() || member->is_null() ? nullptr : &*member;
}

std::optional<bool> JsonFields::boolean(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) refuse(key, "true or false");
  return value->get<bool>();
}

std::optional<int> JsonFields::integer(const char* key, int least, int most) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto whole = whole_number(*value, least, most);
  if (!whole) refuse(key, fmt::format("a whole number from {} to {}", least, most));
  return static_cast<int>(*whole);
}

std::optional<double> JsonFields::number(const char* key, double least, double most) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < least || value->get<double>() > most) {
    refuse(key, fmt::format("a number from {:g} to {:g}", least, most));
  }
  return value->get<double>();
}

std::optional<std::string> JsonFields::string(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(key, "a string");
  return value->get<std::string>();
}

std::optional<JsonFields> JsonFields::object(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return JsonFields(*value, fmt::format("{}: {}", where_, key));
}

void JsonFields::refuse(const char* key, const std::string& expected) const {
  const Json* value = find(key);
  fail(ErrorKind::bad_model, "{}: {} must be {}, but is {}", where_, key, expected,
       value == nullptr ? "missing" : excerpt(*value));
}

Json read_config_json(const std::filesystem::path& path) {
  constexpr std::string_view kWord = "Infinity";
  std::string text = read_file(path);
  for (std::size_t at = text.find(kWord); at != text.npos; at = text.find(kWord, at + 1)) {
    const std::size_t next = text.find_first_not_of(" \t\r\n", at + kWord.size());
    if (next != text.npos && text[next] == ']') text.replace(at, kWord.size(), "1.00e308");
  }
  return parse_json_object(text, path.native());
}

std::optional<std::int64_t> whole_number(const Json& value, std::int64_t least, std::int64_t most) {
  constexpr double kLargestExact = 0x1p53;
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();
  if (std::abs(number) >= kLargestExact || number != std::floor(number)) return std::nullopt;
  const auto whole = static_cast<std::int64_t>(number);
  return whole >= least && whole <= most ? std::optional(whole) : std::nullopt;
}

std::string excerpt(const Json& value) {
  constexpr std::size_t kMaxLength = 120;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kMaxLength ? text : text.substr(0, kMaxLength) + "...";
}

}  // namespace paceline
