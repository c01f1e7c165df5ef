#pragma once

#include <span>

#include "paceline/request.h"
#include "text/text_codec.h"

namespace paceline {

/// How many of a chat's `tokens` would stay if only its system messages and tools did. Other chats
/// are likely to share those. It is 0 where the template does not let that be told.
int system_prompt_length(const TextCodec& codec, const Chat& chat, std::span<const TokenId> tokens);

}  // namespace paceline
