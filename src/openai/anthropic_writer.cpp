#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/answer.h"
#include "openai/response.h"

namespace paceline::openai {
namespace {

/// Clients send it back unread, and some drop a block that has none.
constexpr const char* kSignature = "unsigned";

const char* stop_reason(FinishDetail finish, const chat::Reply& reply) {
  if (reply.awaits_tools) return "tool_use";
  if (finish == FinishDetail::stop_string) return "stop_sequence";
  if (finish == FinishDetail::context_full) return "model_context_window_exceeded";
  return chat::ended_by_itself(finish) ? "end_turn" : "max_tokens";
}

/// Unlike OpenAI's count of the input, this one leaves out what the cache served.
Json anthropic_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"thinking_tokens", usage.reasoning_tokens}}}};
}

/// A call that the limit cut short has none.
Json tool_input(const std::string& arguments) {
  try {
    return parse_body(arguments);
  } catch (const Error&) {
    return Json::object();
  }
}

/// A message's content is a list of blocks, each started, added to and stopped by its own events.
class AnthropicWriter final : public AnswerWriter {
 public:
  AnthropicWriter(AnswerSource source, std::size_t prompt_tokens)
      : source_(std::move(source)), prompt_tokens_(prompt_tokens), reader_(source_.shape.reply) {}

  Json body(Results results) override {
    const Result& result = *results.front();
    const Choice& choice = result.choices.front();
    add(reader_.read(choice.text, choice.token_ids));
    add(reader_.finish(choice.finish));
    stop_block();
    Json out = message_object(Usage().add(result, source_.shape.reply));
    out["content"] = std::move(blocks_);
    if (const auto failure = find_failure(results)) {
      out.update(anthropic_error(*failure));
    } else {
      out.update(ending(result));
    }
    return out;
  }

  std::string opening_events() override {
    const Usage usage{.prompt_tokens = static_cast<std::int64_t>(prompt_tokens_)};
    return typed_event({{"type", "message_start"}, {"message", message_object(usage)}});
  }

  std::string piece_events(std::size_t /*prompt*/, const Piece& piece) override {
    add(reader_.read(piece.text, piece.token_ids));
    return std::exchange(events_, {});
  }

  std::string closing_events(Results results) override {
    const Result& result = *results.front();
    add(reader_.finish(result.choices.front().finish));
    if (const auto failure = find_failure(results))
      return events_ + typed_event(anthropic_error(*failure));
    stop_block();
    send({{"type", "message_delta"},
          {"delta", ending(result)},
          {"usage", anthropic_usage(Usage().add(result, source_.shape.reply))}});
    send({{"type", "message_stop"}});
    return std::exchange(events_, {});
  }

 private:
  using Kind = chat::Event::Kind;

  void add(const std::vector<chat::Event>& events) {
    for (const auto& [kind, text] : events) {
      if (kind == Kind::call || (kind != Kind::arguments && open_ != kind)) start_block(kind, text);
      if (kind == Kind::call) continue;
      text_ += text;
      if (kind == Kind::reasoning) send_delta("thinking_delta", "thinking", text);
      if (kind == Kind::content) send_delta("text_delta", "text", text);
      if (kind == Kind::arguments) send_delta("input_json_delta", "partial_json", text);
    }
  }

  void start_block(Kind kind, const std::string& name) {
    stop_block();
    open_ = kind;
    if (kind == Kind::call) {
      const std::string id =
          chat::tool_call_id(source_.shape.reply, source_.token, 0, blocks_.size());
      blocks_.push_back(
          {{"type", "tool_use"}, {"id", id}, {"name", name}, {"input", Json::object()}});
    } else if (kind == Kind::reasoning) {
      blocks_.push_back({{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
    } else {
      blocks_.push_back({{"type", "text"}, {"text", ""}});
    }
    send({{"type", "content_block_start"},
          {"index", blocks_.size() - 1},
          {"content_block", blocks_.back()}});
  }

  void stop_block() {
    if (!open_) return;
    Json& block = blocks_.back();
    if (open_ == Kind::call) block["input"] = tool_input(text_);
    if (open_ == Kind::content) block["text"] = text_;
    if (open_ == Kind::reasoning) {
      block["thinking"] = text_;
      block["signature"] = kSignature;
      send_delta("signature_delta", "signature", kSignature);
    }
    send({{"type", "content_block_stop"}, {"index", blocks_.size() - 1}});
    open_.reset();
    text_.clear();
  }

  void send_delta(const char* type, const char* key, std::string_view text) {
    send({{"type", "content_block_delta"},
          {"index", blocks_.size() - 1},
          {"delta", {{"type", type}, {key, text}}}});
  }

  void send(const Json& event) {
    if (source_.shape.stream) events_ += typed_event(event);
  }

  Json message_object(const Usage& usage) const {
    return {{"id", "msg_" + source_.token}, {"type", "message"},
            {"role", "assistant"},          {"model", source_.model},
            {"content", Json::array()},     {"stop_reason", nullptr},
            {"stop_sequence", nullptr},     {"usage", anthropic_usage(usage)}};
  }

  Json ending(const Result& result) const {
    const Choice& choice = result.choices.front();
    Json out = {{"stop_reason", stop_reason(choice.finish, reader_.reply())},
                {"stop_sequence", nullptr},
                {"seed", result.seed},
                {"finish_detail", to_string(choice.finish)}};
    if (out["stop_reason"] == "stop_sequence" && choice.stop_index) {
      out["stop_sequence"] = source_.shape.stop.at(*choice.stop_index);
    }
    if (source_.shape.token_ids) {
      out["prompt_token_ids"] = result.prompt_token_ids;
      out["token_ids"] = choice.token_ids;
    }
    return out;
  }

  const AnswerSource source_;
  const std::size_t prompt_tokens_;
  chat::ReplyReader reader_;
  Json blocks_ = Json::array();
  std::optional<Kind> open_;  ///< That of the last block, until it is stopped.
  std::string text_;
  std::string events_;
};

const char* anthropic_error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

std::unique_ptr<AnswerWriter> make_anthropic_writer(AnswerSource source,
                                                    std::size_t prompt_tokens) {
  return std::make_unique<AnthropicWriter>(std::move(source), prompt_tokens);
}

Json anthropic_error(const Failure& failure) {
  return {
      {"type", "error"},
      {"error", {{"type", anthropic_error_type(failure.status)}, {"message", failure.message}}}};
}

}  // namespace paceline::openai
