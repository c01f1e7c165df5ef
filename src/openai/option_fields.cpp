#include "openai/option_fields.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "options/parsing.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

/// The words "true" and "false" stand for JSON's own.
Json word_json(std::string_view word) {
  return word == "true" || word == "false" ? Json(word == "true") : Json(word);
}

std::int64_t read_word(std::span<const std::string_view> words, const Field& field) {
  std::string expected;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Json word = word_json(words[i]);
    if (word == field.json()) return static_cast<std::int64_t>(i);
    if (i > 0) expected += i + 1 < words.size() ? ", " : " or ";
    expected += word.is_string() ? quote_for_error(words[i]) : std::string(words[i]);
  }
  field.refuse(expected);
}

std::uint64_t read_size(const Field& size) {
  try {
    return parse_size(size.is_string() ? size.as_string() : print_json(size.json()));
  } catch (const Error& error) {
    fail(error.kind(), "{} {}", size.name(), error.what());
  }
}

std::vector<std::string> read_strings(const Field& list) {
  if (list.is_string()) return {list.as_string()};
  if (!list.is_array()) list.refuse("a string or an array of strings");
  std::vector<std::string> strings;
  strings.reserve(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) strings.push_back(list.at(i).as_string());
  return strings;
}

std::map<TokenId, float> read_token_biases(const Field& biases) {
  std::map<TokenId, float> result;
  for (const auto& [key, bias] : biases.members()) {
    TokenId token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc{} || end != key.data() + key.size()) {
      fail(ErrorKind::invalid_argument, "{} has the key {}, which is not a token id", biases.name(),
           quote_for_error(key));
    }
    result[token] = bias.as_float();
  }
  return result;
}

Json plain_json(std::monostate /*unset*/) { return nullptr; }

Json plain_json(const std::map<TokenId, float>& biases) {
  Json object = Json::object();
  for (const auto& [token, bias] : biases) object[std::to_string(token)] = bias;
  return object;
}

template <class T>
Json plain_json(const T& value) {
  return value;
}

}  // namespace

OptionValue read_option(const OptionSpec& spec, const Field& field) {
  switch (spec.type) {
    case OptionType::boolean:
      return field.as_bool();
    case OptionType::integer:
      return std::int64_t{field.as_int()};
    case OptionType::number:
      return field.as_float();
    case OptionType::seed:
      return field.as_bits();
    case OptionType::size:
      return read_size(field);
    case OptionType::word:
      return read_word(spec.words, field);
    case OptionType::text:
    case OptionType::file_text:
      return field.as_string();
    case OptionType::texts:
    case OptionType::names:
      return read_strings(field);
    case OptionType::token_ids:
      return field.as_ints();
    case OptionType::token_biases:
      break;
  }
  return read_token_biases(field);
}

Json option_json(const OptionSpec& spec, const OptionValue& value) {
  const auto* place = std::get_if<std::int64_t>(&value);
  if (spec.type == OptionType::word && place != nullptr) return word_json(spec.words[*place]);
  return std::visit([](const auto& held) { return plain_json(held); }, value);
}

}  // namespace paceline::openai
