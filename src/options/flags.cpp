#include "options/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "options/parsing.h"

namespace paceline {
namespace {

std::string value_name(const OptionSpec& spec) {
  if (!spec.words.empty()) return fmt::format("{}", fmt::join(spec.words, "|"));
  switch (spec.type) {
    case OptionType::boolean:
      return "";
    case OptionType::integer:
    case OptionType::seed:
      return "N";
    case OptionType::number:
      return "X";
    case OptionType::size:
      return "SIZE";
    case OptionType::file_text:
      return "FILE";
    case OptionType::texts:
      return spec.name.ends_with("_modules") ? "NAME=PATH" : "TEXT";
    case OptionType::names:
      return "LIST";
    default:
      return spec.name.ends_with("_dir") ? "DIR" : "NAME";
  }
}

std::string default_text(const OptionSpec& spec, const OptionValue& initial) {
  if (!spec.default_text.empty()) return std::string(spec.default_text);
  if (const auto* integer = std::get_if<std::int64_t>(&initial)) {
    return spec.type == OptionType::word ? std::string(spec.words[*integer])
                                         : fmt::to_string(*integer);
  }
  if (const auto* bytes = std::get_if<std::uint64_t>(&initial)) return fmt::to_string(*bytes);
  if (const auto* number = std::get_if<float>(&initial)) return fmt::to_string(*number);
  if (const auto* text = std::get_if<std::string>(&initial)) return *text;
  if (const auto* list = std::get_if<std::vector<std::string>>(&initial))
    return fmt::format("{}", fmt::join(*list, ","));
  return "";
}

}  // namespace

FlagText describe_flag(const OptionSpec& spec, const OptionValue& initial) {
  const bool turns_off = initial == OptionValue(true);
  FlagText flag{.name = fmt::format("--{}{}", turns_off ? "no-" : "", spec.name),
                .value = value_name(spec),
                .help = fmt::format("{}{}", turns_off ? "do not " : "", spec.help),
                .default_text = default_text(spec, initial)};
  std::ranges::replace(flag.name, '_', '-');
  if (spec.type == OptionType::texts) flag.help += "; may be repeated";
  if (spec.type == OptionType::names) flag.help += "; commas join several";
  return flag;
}

OptionValue parse_flag(const OptionSpec& spec, std::string_view text, const OptionValue& initial,
                       OptionValue before) {
  switch (spec.type) {
    case OptionType::boolean:
      return initial != OptionValue(true);
    case OptionType::integer:
      return std::int64_t{parse_integer(text)};
    case OptionType::number:
      return parse_number(text);
    case OptionType::seed:
      return parse_seed(text);
    case OptionType::size:
      return parse_size(text);
    case OptionType::word:
      return static_cast<std::int64_t>(parse_choice(text, spec.words));
    case OptionType::text:
    case OptionType::file_text:
      return std::string(text);
    case OptionType::texts:
      std::get<std::vector<std::string>>(before).emplace_back(text);
      return before;
    case OptionType::names:
      return parse_list(text);
    case OptionType::token_ids:
    case OptionType::token_biases:
      break;
  }
  throw std::logic_error(fmt::format("the type of {} has no flag", spec.name));
}

}  // namespace paceline
