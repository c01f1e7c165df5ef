// Answers each line of JSON on standard input with one on standard output.
#include <iostream>
#include <optional>
#include <string>

#include "support/json_file.h"
#include "text/detokenizer.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

Chat read_chat(const Json& request) {
  Chat chat;
  for (Json fields : request.at("messages")) {
    Message message{fields.at("role"), fields.at("content")};
    fields.erase("role");
    fields.erase("content");
    message.extra_json = fields.dump();
    chat.messages.push_back(message);
  }
  chat.template_kwargs_json = request.value("variables", Json::object()).dump();
  chat.continue_final_message = request.value("continue_final_message", false);
  chat.parse_special_tokens = request.value("parse_special_tokens", false);
  return chat;
}

Json render(const Json& request) {
  const ChatTemplate chat_template(request.at("template").get<std::string>(),
                                   request.value("special_tokens", Json::object()));
  const MarkedText prompt = chat_template.render(read_chat(request));
  Json from_user = Json::array();
  for (const auto [begin, end] : prompt.user_ranges()) {
    from_user.push_back(prompt.str().substr(begin, end - begin));
  }
  return {{"text", prompt.str()}, {"from_user", from_user}};
}

Json decode(const Vocabulary& vocabulary, const std::vector<TokenId>& tokens) {
  Detokenizer detokenizer(vocabulary);
  std::string streamed;
  for (const TokenId token : tokens) detokenizer.push(token, streamed);
  detokenizer.flush(streamed);
  return {{"streamed", streamed}, {"whole", vocabulary.decode(tokens)}};
}

Json answer(const Json& request, std::optional<TextCodec>& codec) {
  if (request.contains("template")) return render(request);
  if (request.contains("load")) codec = TextCodec::load(request["load"].get<std::string>());
  if (!codec) return {{"error", "no tokenizer is loaded"}};
  if (request.contains("decode")) return decode(codec->vocabulary(), request["decode"]);
  if (request.contains("messages")) return {{"ids", codec->encode_chat(read_chat(request))}};
  if (request.contains("prompt")) {
    return {{"ids", codec->encode_prompt(request["prompt"].get<std::string>())}};
  }
  return {{"ids", codec->encoder().encode(request.value("encode", ""))}};
}

}  // namespace
}  // namespace paceline

int main() try {
  std::ios::sync_with_stdio(false);
  std::optional<paceline::TextCodec> codec;
  for (std::string line; std::getline(std::cin, line);) {
    paceline::Json reply;
    try {
      reply = paceline::answer(paceline::parse_json(line, "the request"), codec);
    } catch (const paceline::Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "not a paceline::Error: " << error.what() << '\n';
  return 1;
}
