#pragma once

#include <map>
#include <string>

#include "formats/gguf/file.h"
#include "text/tokenizer/spec.h"

namespace paceline {

struct GgufTokenizer {
  TokenizerSpec spec;
  std::map<std::string, std::string> named_tokens;  ///< By variables such as `bos_token`.
};

/// A GGUF holds a tokenizer's tables, and only a name for the rest of it. Throws an Error that
/// names the file for anything malformed or not supported.
GgufTokenizer read_gguf_tokenizer(const gguf::File& file);

}  // namespace paceline
