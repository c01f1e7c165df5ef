#include "options.h"

#include <nlohmann/json.hpp>

#include "openai/option_fields.h"
#include "options/flags.h"
#include "options/tables.h"

namespace paceline::python {
namespace {

using openai::Json;

std::string_view type_name(OptionType type) {
  switch (type) {
    case OptionType::boolean:
      return "boolean";
    case OptionType::integer:
      return "integer";
    case OptionType::number:
      return "number";
    case OptionType::seed:
      return "seed";
    case OptionType::size:
      return "size";
    case OptionType::word:
      return "word";
    case OptionType::text:
      return "text";
    case OptionType::file_text:
      return "file_text";
    case OptionType::texts:
      return "texts";
    case OptionType::names:
      return "names";
    case OptionType::token_ids:
      return "token_ids";
    case OptionType::token_biases:
      break;
  }
  return "token_biases";
}

Json describe_option(const OptionSpec& spec, const OptionValue& initial) {
  std::vector<std::string_view> aliases(spec.aliases.begin(), spec.aliases.end());
  std::erase(aliases, "");
  Json words = Json::array();
  for (std::int64_t place = 0; place < std::ssize(spec.words); ++place) {
    words.push_back(spec.type == OptionType::word ? openai::option_json(spec, place)
                                                  : Json(spec.words[place]));
  }
  const FlagText flag = describe_flag(spec, initial);
  return {{"name", spec.name},
          {"aliases", aliases},
          {"type", type_name(spec.type)},
          {"range", spec.range ? Json{spec.range->low, spec.range->high} : Json()},
          {"max_entries", spec.max_entries == kNoLimit ? Json() : Json(spec.max_entries)},
          {"words", words},
          {"default", openai::option_json(spec, initial)},
          {"default_text", flag.default_text},
          {"help", spec.help},
          {"details", spec.details},
          {"topic", spec.topic},
          {"flag", spec.has_flag ? Json(flag.name) : Json()},
          {"flag_value", flag.value},
          {"flag_help", flag.help},
          {"has_field", spec.has_field}};
}

template <class Owner>
Json describe_table(OptionTable<Owner> table) {
  Json rows = Json::array();
  for (const auto& row : table) rows.push_back(describe_option(row.spec, row.member.get(Owner{})));
  return rows;
}

}  // namespace

EngineOptions parse_options(std::string_view json) {
  const Json object = openai::parse_body(json);
  openai::ObjectReader reader(openai::Field(&object, ""));
  EngineOptions options;
  openai::read_options(reader, engine_table(), options);
  reader.read("own_thread", options.own_thread);
  return options;
}

std::string option_tables() {
  return openai::print_json({{"sampling", describe_table(sampling_table())},
                             {"engine", describe_table(engine_table())},
                             {"pooling", describe_table(pooling_table())}});
}

}  // namespace paceline::python
