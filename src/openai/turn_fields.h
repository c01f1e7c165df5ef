#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "chat/conversation.h"
#include "openai/field.h"
#include "paceline/request.h"

// The parts of a conversation that the APIs write alike. Each throws Error, naming the field.

namespace paceline::openai {

/// A string, or parts of one of `text_types`, which are joined by newlines as in vLLM.
std::string read_text(const Field& content, std::initializer_list<std::string_view> text_types);
/// Says what was expected; or for an image and its like, that only text can be read.
[[noreturn]] void refuse_part(const Field& type, std::string_view expected);

const std::string& read_one_of(const Field& word, std::initializer_list<std::string_view> words);

/// A past call's arguments, as a JSON object. They may be anything that a model once wrote, a call
/// that was cut short included, so no string is refused.
std::string read_arguments(const Field& arguments);
/// Those of a past call to a tool that takes free text.
std::string read_text_argument(const Field& input);

/// Reads every API's ways to ask for thinking, and for none.
void read_thinking(ObjectReader& body, chat::Conversation& conversation, Chat& chat,
                   SamplingParams& params);

}  // namespace paceline::openai
