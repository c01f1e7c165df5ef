#pragma once

#include <string>

#include "openai/field.h"
#include "options/option.h"

// How an option looks in JSON.

namespace paceline::openai {

/// Throws Error, naming the field, for a value of another type. Leaves the range to `check_value`.
OptionValue read_option(const OptionSpec& spec, const Field& field);

/// The JSON that `read_option` reads as `value`, or null for one that is unset.
Json option_json(const OptionSpec& spec, const OptionValue& value);

/// Sets each option of `table` that `body` gives. An alias is read after the name, and so wins.
template <class Owner>
void read_options(ObjectReader& body, OptionTable<Owner> table, Owner& owner) {
  for (const OptionRow<Owner>& row : table) {
    if (!row.spec.has_field) continue;
    const auto read = [&](std::string_view key) {
      if (const Field field = body.take(std::string(key)))
        row.member.set(owner, read_option(row.spec, field));
    };
    read(row.spec.name);
    for (const std::string_view alias : row.spec.aliases) {
      if (!alias.empty()) read(alias);
    }
  }
}

}  // namespace paceline::openai
