#include "openai/response.h"

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "openai/answer.h"
#include "openai/logprobs.h"

namespace paceline::openai {
namespace {

Json message_object(const chat::Reply& reply, const chat::ReplyRules& rules, const Json& id,
                    std::size_t choice) {
  Json message = {{"role", "assistant"}, {"content", reply.content}};
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  if (reply.content.empty() && !reply.calls.empty()) message["content"] = nullptr;
  for (std::size_t i = 0; i < reply.calls.size(); ++i) {
    message["tool_calls"].push_back(tool_call_object(
        chat::tool_call_id(rules, print_json(id), choice, i), reply.calls[i], rules));
  }
  return message;
}

void add_completion_answer(Json& out, const ResponseShape& shape, const Result& result,
                           const Choice& choice, const std::string& text,
                           const Tokenizer& tokenizer) {
  std::string echo;
  if (shape.echo) {
    echo = shape.echo_text ? *shape.echo_text : tokenizer.decode(result.prompt_token_ids);
  }
  out["text"] = echo + text;
  out["logprobs"] = nullptr;
  if (!shape.logprobs) return;

  std::int64_t text_offset = 0;
  out["logprobs"] = shape.echo ? echoed_logprobs(result, echo, choice, tokenizer)
                               : completion_logprobs(choice.logprobs, text_offset, tokenizer);
}

Json choice_object(const Json& id, const ResponseShape& shape, const Result& result,
                   std::size_t index, const Tokenizer& tokenizer) {
  const Choice& choice = result.choices[index];
  Json out = {{"index", index}};
  const chat::Reply reply = chat::read_reply(shape.reply, choice);
  if (shape.endpoint == Endpoint::chat) {
    out["message"] = message_object(reply, shape.reply, id, index);
    out["logprobs"] = shape.logprobs ? chat_logprobs(choice.logprobs, tokenizer) : Json();
  } else {
    add_completion_answer(out, shape, result, choice, reply.content, tokenizer);
  }
  add_ending(out, choice, reply);
  if (shape.token_ids) out["token_ids"] = choice.token_ids;
  return out;
}

}  // namespace

Responder::Responder(std::string model, Tokenizer tokenizer)
    : model_(std::move(model)), tokenizer_(std::move(tokenizer)) {}

Json Responder::response(const Json& id, const ResponseShape& shape, const Result& result) const {
  const std::string& model = shape.adapter.empty() ? model_ : shape.adapter;
  if (shape.endpoint > Endpoint::chat) {
    AnswerSource source{shape, id.is_string() ? id.get<std::string>() : "", model, tokenizer_};
    const auto writer = shape.endpoint == Endpoint::responses
                            ? make_responses_writer(std::move(source))
                            : make_anthropic_writer(std::move(source));
    return writer->body(std::array{&result});
  }
  Json out = {{"id", id},
              {"object", shape.endpoint == Endpoint::chat ? "chat.completion" : "text_completion"},
              {"created", std::time(nullptr)},
              {"model", model},
              {"choices", Json::array()},
              {"usage", usage_object(Usage().add(result, shape.reply))},
              {"seed", result.seed}};
  if (shape.token_ids) out["prompt_token_ids"] = result.prompt_token_ids;
  for (std::size_t index = 0; index < result.choices.size(); ++index) {
    out["choices"].push_back(choice_object(id, shape, result, index, tokenizer_));
  }
  return out;
}

std::string_view finish_reason(FinishDetail detail) {
  const bool out_of_room = detail == FinishDetail::max_tokens ||
                           detail == FinishDetail::context_full ||
                           detail == FinishDetail::out_of_memory;
  return out_of_room ? "length" : "stop";
}

Json tool_call_object(std::string_view id, const chat::ToolCall& call,
                      const chat::ReplyRules& rules) {
  if (rules.syntax.find_tool(call.name)->takes_text) {
    return {{"id", id},
            {"type", "custom"},
            {"custom", {{"name", call.name}, {"input", call.arguments}}}};
  }
  return {{"id", id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

void add_ending(Json& out, const Choice& choice, const chat::Reply& reply) {
  out["finish_reason"] = reply.awaits_tools                     ? "tool_calls"
                         : chat::ended_by_itself(choice.finish) ? "stop"
                                                                : "length";
  out["finish_detail"] = to_string(choice.finish);
  if (choice.score) out["score"] = finite_logprob(*choice.score);
}

Usage& Usage::add(const Result& result, const chat::ReplyRules& rules) {
  prompt_tokens += std::ssize(result.prompt_token_ids);
  cached_tokens += result.cached_tokens;
  for (const Choice& choice : result.choices) {
    completion_tokens += std::ssize(choice.token_ids);
    reasoning_tokens += chat::count_reasoning_tokens(rules, choice);
  }
  accepted_draft_tokens += result.accepted_draft_tokens;
  rejected_draft_tokens += result.rejected_draft_tokens;
  return *this;
}

Json usage_object(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details",
           {{"reasoning_tokens", usage.reasoning_tokens},
            {"accepted_prediction_tokens", usage.accepted_draft_tokens},
            {"rejected_prediction_tokens", usage.rejected_draft_tokens}}}};
}

Json error_object(const Error& error) {
  const bool too_long = error.kind() == ErrorKind::context_length_exceeded;
  const bool callers_fault = too_long || error.kind() == ErrorKind::invalid_argument;
  const char* type = callers_fault ? "invalid_request_error" : "server_error";
  return {{"message", error.what()},
          {"type", type},
          {"code", too_long ? "context_length_exceeded" : type}};
}

}  // namespace paceline::openai
