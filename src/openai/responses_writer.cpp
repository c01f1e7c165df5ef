#include <fmt/core.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/answer.h"
#include "openai/logprobs.h"
#include "openai/response.h"

namespace paceline::openai {
namespace {

Json responses_usage(const Usage& usage) {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.completion_tokens},
      {"output_tokens_details",
       {{"reasoning_tokens", usage.reasoning_tokens},
        {"accepted_prediction_tokens", usage.accepted_draft_tokens},
        {"rejected_prediction_tokens", usage.rejected_draft_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

/// A response's output is a list of items, each opened, added to and closed by its own events.
/// Reasoning, text and every tool call are items of their own, in the order that they came.
class ResponsesWriter final : public AnswerWriter {
 public:
  explicit ResponsesWriter(AnswerSource source)
      : source_(std::move(source)), reader_(source_.shape.reply) {}

  Json body(Results results) override {
    const Choice& choice = results.front()->choices.front();
    add_piece({.text = choice.text, .token_ids = choice.token_ids, .logprobs = choice.logprobs});
    return conclude(results);
  }

  std::string opening_events() override {
    const Json fields = {{"response", response_object("in_progress")}};
    add_event("response.created", fields);
    add_event("response.in_progress", fields);
    return std::exchange(events_, {});
  }

  std::string piece_events(std::size_t /*prompt*/, const Piece& piece) override {
    add_piece(piece);
    return std::exchange(events_, {});
  }

  std::string closing_events(Results results) override {
    const Json response = conclude(results);
    add_event("response." + response["status"].get<std::string>(), {{"response", response}});
    return std::exchange(events_, {});
  }

 private:
  using Kind = chat::Event::Kind;

  struct Item {
    Kind kind;  ///< Never `arguments`, which are a call's `text`.
    const chat::Tool* tool = nullptr;
    std::string text;
    std::vector<PositionLogprobs> logprobs;

    bool takes_text() const { return tool != nullptr && tool->takes_text; }
    const char* input_key() const { return takes_text() ? "input" : "arguments"; }
  };

  void add_piece(const Piece& piece) {
    logprobs_.insert(logprobs_.end(), piece.logprobs.begin(), piece.logprobs.end());
    for (const chat::Event& delta : reader_.read(piece.text, piece.token_ids)) add_delta(delta);
  }

  void add_delta(const chat::Event& delta) {
    if (delta.kind == Kind::call) {
      return open_item(
          {.kind = Kind::call, .tool = source_.shape.reply.syntax.find_tool(delta.text)});
    }
    if (delta.kind != Kind::arguments && !is_in(delta.kind)) open_item({.kind = delta.kind});
    Item& item = *open_;
    item.text += delta.text;
    Json fields = {{"delta", delta.text}};
    if (item.kind == Kind::content) {
      fields["logprobs"] = logprob_list(logprobs_);
      item.logprobs.insert(item.logprobs.end(), logprobs_.begin(), logprobs_.end());
      logprobs_.clear();
    }
    add_part_event(text_event(item) + ".delta", fields);
  }

  bool is_in(Kind kind) const { return open_ && open_->kind == kind; }

  static std::string text_event(const Item& item) {
    if (item.takes_text()) return "response.custom_tool_call_input";
    if (item.kind == Kind::call) return "response.function_call_arguments";
    return item.kind == Kind::content ? "response.output_text" : "response.reasoning_text";
  }

  Json logprob_list(std::span<const PositionLogprobs> positions) const {
    return std::move(chat_logprobs(positions, source_.tokenizer)["content"]);
  }

  Json text_part(const Item& item) const {
    if (item.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", item.text}};
    return {{"type", "output_text"},
            {"text", item.text},
            {"annotations", Json::array()},
            {"logprobs", logprob_list(item.logprobs)}};
  }

  std::string item_id() const {
    const char* kind = is_in(Kind::call) ? "fc" : is_in(Kind::content) ? "msg" : "rs";
    return fmt::format("{}_{}{}", kind, source_.token, output_.size());
  }

  /// The open item, less its text part.
  Json item_object(std::string_view status) const {
    const char* type = open_->takes_text()    ? "custom_tool_call"
                       : is_in(Kind::call)    ? "function_call"
                       : is_in(Kind::content) ? "message"
                                              : "reasoning";
    Json out = {{"type", type}, {"id", item_id()}, {"status", status}};
    if (is_in(Kind::call)) {
      out["call_id"] = chat::tool_call_id(source_.shape.reply, source_.token, 0, output_.size());
      out["name"] = open_->tool->name_in_group;
      if (!open_->tool->group.empty()) out["namespace"] = open_->tool->group;
      out[open_->input_key()] = open_->text;
      return out;
    }
    if (is_in(Kind::content)) out["role"] = "assistant";
    if (is_in(Kind::reasoning)) out["summary"] = Json::array();
    out["content"] = Json::array();
    return out;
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
    out.update(*source_.shape.settings);
    return out;
  }

  /// Closes the last item, and gives the whole response.
  Json conclude(Results results) {
    const Result& result = *results.front();
    const Choice& choice = result.choices.front();
    const std::optional<Failure> failure = find_failure(results);
    const std::string_view status = failure                                ? "failed"
                                    : chat::ended_by_itself(choice.finish) ? "completed"
                                                                           : "incomplete";
    for (const chat::Event& delta : reader_.finish(choice.finish)) add_delta(delta);
    if (!open_) open_item({.kind = Kind::content});
    if (is_in(Kind::content) && !logprobs_.empty()) add_delta({.kind = Kind::content});
    const bool is_cut =
        status != "completed" || (is_in(Kind::call) && !reader_.reply().awaits_tools);
    close_item(is_cut ? "incomplete" : "completed");

    Json out = response_object(status);
    out["output"] = output_;
    if (failure) out["error"] = error_object(*failure);
    if (status == "incomplete") {
      out["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    out["usage"] = responses_usage(Usage().add(result, source_.shape.reply));
    out["seed"] = result.seed;
    out["finish_detail"] = to_string(choice.finish);
    if (source_.shape.token_ids) {
      out["prompt_token_ids"] = result.prompt_token_ids;
      out["token_ids"] = choice.token_ids;
    }
    return out;
  }

  void open_item(Item item) {
    if (open_) close_item("completed");
    open_ = std::move(item);
    add_item_event("response.output_item.added", item_object("in_progress"));
    if (!is_in(Kind::call))
      add_part_event("response.content_part.added", {{"part", text_part(*open_)}});
  }

  void close_item(std::string_view status) {
    Json item = item_object(status);
    const std::string done = text_event(*open_) + ".done";
    if (is_in(Kind::call)) {
      add_part_event(done, {{"name", item["name"]}, {open_->input_key(), open_->text}});
    } else {
      Json part = text_part(*open_);
      Json fields = {{"text", open_->text}};
      if (is_in(Kind::content)) fields["logprobs"] = part["logprobs"];
      add_part_event(done, fields);
      add_part_event("response.content_part.done", {{"part", part}});
      item["content"].push_back(std::move(part));
    }
    add_item_event("response.output_item.done", item);
    output_.push_back(std::move(item));
  }

  void add_item_event(std::string_view type, const Json& item) {
    add_event(type, {{"output_index", output_.size()}, {"item", item}});
  }

  void add_part_event(std::string_view type, const Json& fields) {
    Json placed = {{"item_id", item_id()}, {"output_index", output_.size()}};
    if (!is_in(Kind::call)) placed["content_index"] = 0;
    placed.update(fields);
    add_event(type, placed);
  }

  void add_event(std::string_view type, const Json& fields) {
    if (!source_.shape.stream) return;
    Json data = {{"type", type}, {"sequence_number", sequence_number_++}};
    data.update(fields);
    events_ += typed_event(data);
  }

  const AnswerSource source_;
  const std::time_t created_ = std::time(nullptr);
  chat::ReplyReader reader_;
  Json output_ = Json::array();  ///< The items that are closed.
  std::optional<Item> open_;
  std::vector<PositionLogprobs> logprobs_;  ///< Of tokens that no text has carried yet.
  int sequence_number_ = 0;
  std::string events_;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_responses_writer(AnswerSource source) {
  return std::make_unique<ResponsesWriter>(std::move(source));
}

}  // namespace paceline::openai
