#include <fmt/core.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/answer.h"
#include "openai/logprobs.h"
#include "openai/response.h"

namespace paceline::openai {
namespace {

std::string data_event(const Json& data) { return fmt::format("data: {}\n\n", print_json(data)); }

/// The choices of a list of prompts are numbered on: prompt p's start at p times n.
class ChoicesWriter final : public AnswerWriter {
 public:
  ChoicesWriter(const Call& call, AnswerSource source)
      : source_(std::move(source)),
        call_(call),
        id_((is_chat() ? "chatcmpl-" : "cmpl-") + source_.token) {
    for (std::size_t i = 0; i < call.request_count() * n_; ++i) {
      progress_.push_back({chat::ReplyReader(call.shape.reply)});
    }
  }

  Json body(Results results) override {
    Json out = whole_response(results);
    if (const auto failure = find_failure(results)) out["error"] = error_object(*failure);
    return out;
  }

  // The first chunk waits for the first token, because clients time that by it.
  std::string opening_events() override { return {}; }

  std::string piece_events(std::size_t prompt, const Piece& piece) override {
    const bool shows_tokens =
        call_.shape.logprobs || call_.shape.token_ids || call_.shape.stream->include_drafted;
    if (waits_for_prompt_scores()) return {};
    const std::size_t index = prompt * n_ + piece.choice;
    const std::vector<chat::Event> deltas =
        progress_[index].reader.read(piece.text, piece.token_ids);
    if (deltas.empty() && (piece.token_ids.empty() || !shows_tokens)) return {};

    Json choice = choice_with(index, deltas);
    if (call_.shape.logprobs) {
      choice["logprobs"] = is_chat()
                               ? chat_logprobs(piece.logprobs, source_.tokenizer)
                               : completion_logprobs(piece.logprobs, progress_[index].text_offset,
                                                     source_.tokenizer);
    }
    if (call_.shape.token_ids) choice["token_ids"] = piece.token_ids;
    if (call_.shape.stream->include_drafted) choice["drafted"] = piece.drafted;
    return data_event(chunk_of(std::move(choice)));
  }

  std::string closing_events(Results results) override {
    std::string events;
    for (std::size_t prompt = 0; prompt < results.size(); ++prompt) {
      for (Json& choice : last_choices(prompt, *results[prompt])) {
        Json chunk = chunk_of(std::move(choice));
        add_prompt_facts(is_list() ? chunk["choices"][0] : chunk, *results[prompt]);
        events += data_event(chunk);
      }
    }
    if (call_.shape.stream->include_usage) {
      Json chunk = empty_chunk();
      chunk["usage"] = total_usage(results);
      events += data_event(chunk);
    }
    if (const auto failure = find_failure(results)) {
      events += data_event({{"error", error_object(*failure)}});
    }
    return events + "data: [DONE]\n\n";
  }

 private:
  struct Progress {
    chat::ReplyReader reader;
    bool begun = false;
    std::size_t calls = 0;    ///< That the stream has begun.
    bool takes_text = false;  ///< The latest of them.
    std::int64_t text_offset = 0;
  };

  bool is_chat() const { return call_.shape.endpoint == Endpoint::chat; }
  bool is_list() const { return call_.prompts.size() > 1; }
  /// They come first in a choice, and are known only with the result.
  bool waits_for_prompt_scores() const { return call_.shape.echo && call_.shape.logprobs; }

  Json total_usage(Results results) const {
    Usage usage;
    for (const Result* result : results) usage.add(*result, call_.shape.reply);
    return usage_object(usage);
  }

  void add_prompt_facts(Json& out, const Result& result) const {
    out["seed"] = result.seed;
    if (call_.shape.token_ids) out["prompt_token_ids"] = result.prompt_token_ids;
  }

  Json response_to(std::size_t prompt, const Result& result) const {
    Json response =
        Responder(source_.model, source_.tokenizer).response(id_, call_.shape_for(prompt), result);
    std::size_t index = prompt * n_;
    for (Json& choice : response["choices"]) choice["index"] = index++;
    return response;
  }

  Json whole_response(Results results) const {
    if (!is_list()) return response_to(0, *results.front());
    Json out = empty_chunk();  // For completions, a whole object and a chunk look alike.
    for (std::size_t prompt = 0; prompt < results.size(); ++prompt) {
      Json response = response_to(prompt, *results[prompt]);
      for (Json& choice : response["choices"]) {
        add_prompt_facts(choice, *results[prompt]);
        out["choices"].push_back(std::move(choice));
      }
    }
    out["usage"] = total_usage(results);
    return out;
  }

  /// What ends each of a prompt's choices in a stream.
  Json last_choices(std::size_t prompt, const Result& result) {
    if (waits_for_prompt_scores()) return std::move(response_to(prompt, result)["choices"]);
    Json choices = Json::array();
    for (const Choice& choice : result.choices) {
      const std::size_t index = prompt * n_ + choices.size();
      chat::ReplyReader& reader = progress_[index].reader;
      choices.push_back(choice_with(index, reader.finish(choice.finish)));
      add_ending(choices.back(), choice, reader.reply());
    }
    return choices;
  }

  std::string echoed_text(std::size_t prompt) const {
    const auto* ids = std::get_if<std::vector<TokenId>>(&call_.prompts[prompt]);
    return ids != nullptr ? source_.tokenizer.decode(*ids)
                          : std::get<std::string>(call_.prompts[prompt]);
  }

  /// A call's first delta has its id and name, and the later ones only its number.
  void add_call_delta(Json& calls, std::size_t index, const chat::Event& delta) {
    std::size_t& begun = progress_[index].calls;
    if (delta.kind == chat::Event::Kind::call) {
      const std::string id = chat::tool_call_id(call_.shape.reply, print_json(id_), index, begun);
      calls.push_back(tool_call_object(id, {.name = delta.text}, call_.shape.reply));
      calls.back()["index"] = begun++;
      progress_[index].takes_text = calls.back().contains("custom");
      return;
    }
    if (calls.empty()) calls.push_back({{"index", begun - 1}});
    (progress_[index].takes_text ? calls.back()["custom"]["input"]
                                 : calls.back()["function"]["arguments"]) = delta.text;
  }

  /// A streamed choice that adds `deltas`.
  Json choice_with(std::size_t index, std::span<const chat::Event> deltas) {
    std::string text;
    std::string reasoning;
    Json calls = Json::array();
    for (const chat::Event& delta : deltas) {
      if (delta.kind == chat::Event::Kind::content) {
        text += delta.text;
      } else if (delta.kind == chat::Event::Kind::reasoning) {
        reasoning += delta.text;
      } else {
        add_call_delta(calls, index, delta);
      }
    }
    const bool is_first = !std::exchange(progress_[index].begun, true);
    Json choice = {{"index", index}};
    if (is_chat()) {
      Json& delta = choice["delta"] = Json::object();
      if (is_first) delta["role"] = "assistant";
      if (is_first || !text.empty()) delta["content"] = text;
      if (!reasoning.empty()) delta["reasoning_content"] = reasoning;
      if (!calls.empty()) delta["tool_calls"] = std::move(calls);
    } else {
      const bool echoes = is_first && call_.shape.echo;
      choice["text"] = echoes ? echoed_text(index / n_) + text : text;
    }
    choice["logprobs"] = nullptr;
    choice["finish_reason"] = nullptr;
    return choice;
  }

  Json empty_chunk() const {
    return {{"id", id_},
            {"object", is_chat() ? "chat.completion.chunk" : "text_completion"},
            {"created", created_},
            {"model", source_.model},
            {"choices", Json::array()}};
  }

  Json chunk_of(Json choice) const {
    Json chunk = empty_chunk();
    chunk["choices"].push_back(std::move(choice));
    if (call_.shape.stream->include_usage) chunk["usage"] = nullptr;
    return chunk;
  }

  const AnswerSource source_;
  const Call& call_;
  const std::size_t n_ = call_.request.params.n;
  const std::string id_;
  const std::time_t created_ = std::time(nullptr);
  std::vector<Progress> progress_;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_choices_writer(const Call& call, AnswerSource source) {
  return std::make_unique<ChoicesWriter>(call, std::move(source));
}

}  // namespace paceline::openai
