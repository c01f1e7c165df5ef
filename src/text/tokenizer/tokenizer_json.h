#pragma once

#include <string_view>

#include "support/json_file.h"
#include "text/tokenizer/spec.h"

namespace paceline {

/// Reads the text of a tokenizer.json. Throws an Error, without the file's name, for any part that
/// is malformed or not supported.
TokenizerSpec read_tokenizer_json(std::string_view text);

/// An entry of `added_tokens`, or of tokenizer_config.json's `added_tokens_decoder`.
AddedToken read_added_token(const Json& entry, const Json& id);

/// An object's member; null if there is none, or if `json` is not an object.
const Json& member_of(const Json& json, const char* key);

}  // namespace paceline
