#pragma once

#include "grammar/schema.h"
#include "support/json_file.h"

namespace paceline::grammar {

/// Reads a JSON schema of any draft, and all that it refers to. Unknown keywords are annotations.
/// If `strict`, a malformed keyword throws an Error that names it and its place; else it is left
/// out.
const Schema& read_schema(const Json& root, bool strict, Workspace& workspace);

}  // namespace paceline::grammar
