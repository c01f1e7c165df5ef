#include "engine/landmarks.h"

#include <algorithm>

namespace paceline {

int system_prompt_length(const TextCodec& codec, const Chat& chat,
                         std::span<const TokenId> tokens) {
  Chat opening = chat;
  opening.continue_final_message = false;
  const auto first_turn = std::ranges::find_if(opening.messages, [](const Message& message) {
    return message.role != "system" && message.role != "developer";
  });
  opening.messages.erase(first_turn, opening.messages.end());
  opening.messages.push_back({"user", "?"});
  try {
    return static_cast<int>(std::ranges::mismatch(tokens, codec.encode_any(opening)).in1 -
                            tokens.begin());
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace paceline
