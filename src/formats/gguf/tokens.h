#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/generation_config.h"
#include "formats/gguf/file.h"
#include "paceline/types.h"

namespace paceline::gguf {

enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

struct Token {
  std::string_view spelling;
  TokenType type = TokenType::normal;
};

/// The vocabulary, by id. Throws if the file has none.
std::vector<Token> read_tokens(const File& file);

/// The id of the token with a role such as "bos", checked against the vocabulary's size.
std::optional<TokenId> token_with_role(const File& file, std::string_view role, std::size_t tokens);

GenerationConfig read_generation_config(const File& file);

}  // namespace paceline::gguf
