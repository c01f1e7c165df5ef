#pragma once

#include <string>
#include <vector>

#include "openai/field.h"

namespace paceline::openai {

/// Deals with the fields of a body that are left once Paceline's own have been read. Throws Error
/// for one that asks for an answer that Paceline cannot give. Returns those that it does not know.
std::vector<std::string> check_foreign_fields(ObjectReader& body);

}  // namespace paceline::openai
