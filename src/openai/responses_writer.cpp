#include <fmt/core.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/answer.h"
#include "openai/logprobs.h"
#include "openai/response.h"

namespace paceline::openai {
namespace {

std::string_view response_status(FinishDetail finish) {
  if (finish == FinishDetail::error) return "failed";
  const bool cut = finish == FinishDetail::cancelled || finish_reason(finish) == "length";
  return cut ? "incomplete" : "completed";
}

Json responses_usage(const Usage& usage) {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.completion_tokens},
      {"output_tokens_details",
       {{"reasoning_tokens", 0},
        {"accepted_prediction_tokens", usage.accepted_draft_tokens},
        {"rejected_prediction_tokens", usage.rejected_draft_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

/// A response's output is a list of items, each opened, added to and closed by its own events.
/// Here it is one message, of one text part, which opens with the first text.
class ResponsesWriter final : public AnswerWriter {
 public:
  explicit ResponsesWriter(AnswerSource source)
      : source_(std::move(source)), message_id_("msg_" + source_.token) {}

  std::string body(Results results) override { return print_json(final_object(*results.front())); }

  std::string opening_events() override {
    const Json fields = {{"response", response_object("in_progress")}};
    add_event("response.created", fields);
    add_event("response.in_progress", fields);
    return std::exchange(events_, {});
  }

  std::string piece_events(std::size_t /*prompt*/, const Piece& piece) override {
    if (piece.text.empty() && piece.logprobs.empty()) return {};
    open_message();
    add_part_event("response.output_text.delta",
                   {{"delta", piece.text}, {"logprobs", logprob_list(piece.logprobs)}});
    return std::exchange(events_, {});
  }

  std::string closing_events(Results results) override {
    const Json response = final_object(*results.front());
    open_message();
    close_message(response["output"].back());
    add_event("response." + response["status"].get<std::string>(), {{"response", response}});
    return std::exchange(events_, {});
  }

 private:
  Json logprob_list(std::span<const PositionLogprobs> positions) const {
    return std::move(chat_logprobs(positions, source_.tokenizer)["content"]);
  }

  Json text_part(const Choice& choice) const {
    return {{"type", "output_text"},
            {"text", choice.text},
            {"annotations", Json::array()},
            {"logprobs", logprob_list(choice.logprobs)}};
  }

  Json message_item(std::string_view status) const {
    return {{"type", "message"},
            {"id", message_id_},
            {"status", status},
            {"role", "assistant"},
            {"content", Json::array()}};
  }

  Json response_object(std::string_view status) const {
    Json out = {{"id", "resp_" + source_.token},
                {"object", "response"},
                {"created_at", created_},
                {"status", status},
                {"model", source_.model},
                {"output", Json::array()},
                {"error", nullptr},
                {"incomplete_details", nullptr},
                {"usage", nullptr},
                {"store", false}};
    out.update(*source_.call.settings);
    return out;
  }

  Json final_object(const Result& result) const {
    const Choice& choice = result.choices.front();
    const std::string_view status = response_status(choice.finish);
    Json message = message_item(status == "completed" ? status : "incomplete");
    message["content"].push_back(text_part(choice));

    Json out = response_object(status);
    out["output"].push_back(std::move(message));
    if (status == "failed") out["error"] = error_object(Error(ErrorKind::device, result.error));
    if (finish_reason(choice.finish) == "length") {
      out["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    out["usage"] = responses_usage(Usage().add(result));
    out["seed"] = result.seed;
    out["finish_detail"] = to_string(choice.finish);
    if (source_.call.shape.token_ids) {
      out["prompt_token_ids"] = result.prompt_token_ids;
      out["token_ids"] = choice.token_ids;
    }
    return out;
  }

  void open_message() {
    if (std::exchange(message_is_open_, true)) return;
    add_item_event("response.output_item.added", message_item("in_progress"));
    add_part_event("response.content_part.added", {{"part", text_part({})}});
  }

  void close_message(const Json& message) {
    const Json& part = message["content"].front();
    add_part_event("response.output_text.done",
                   {{"text", part["text"]}, {"logprobs", part["logprobs"]}});
    add_part_event("response.content_part.done", {{"part", part}});
    add_item_event("response.output_item.done", message);
  }

  void add_item_event(std::string_view type, const Json& item) {
    add_event(type, {{"output_index", 0}, {"item", item}});
  }

  void add_part_event(std::string_view type, const Json& fields) {
    Json placed = {{"item_id", message_id_}, {"output_index", 0}, {"content_index", 0}};
    placed.update(fields);
    add_event(type, placed);
  }

  void add_event(std::string_view type, const Json& fields) {
    Json data = {{"type", type}, {"sequence_number", sequence_number_++}};
    data.update(fields);
    events_ += fmt::format("event: {}\ndata: {}\n\n", type, print_json(data));
  }

  const AnswerSource source_;
  const std::string message_id_;
  const std::time_t created_ = std::time(nullptr);
  bool message_is_open_ = false;
  int sequence_number_ = 0;
  std::string events_;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_responses_writer(AnswerSource source) {
  return std::make_unique<ResponsesWriter>(std::move(source));
}

}  // namespace paceline::openai
