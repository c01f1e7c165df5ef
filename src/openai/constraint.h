#pragma once

#include <optional>

#include "openai/field.h"
#include "paceline/request.h"

namespace paceline::openai {

/// What a `response_format`, or the `text.format` of Responses, asks for.
std::optional<Constraint> format_constraint(const Field& format);

/// Reads `response_format`, and vLLM's `structured_outputs` and `guided_*` fields, of which a
/// request may use one. Leaves `constraint` as it is if it uses none.
void read_constraint(ObjectReader& body, std::optional<Constraint>& constraint);

}  // namespace paceline::openai
