#include "results.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "openai/response.h"

namespace paceline::python {
namespace nb = nanobind;
namespace {

/// For each position a list of (token, logprob, text): the chosen token, then the likeliest.
nb::list to_list(const std::vector<PositionLogprobs>& positions, const Tokenizer& tokenizer) {
  const auto entry = [&](const TokenLogprob& one) {
    return nb::make_tuple(one.token, one.logprob, to_str(tokenizer.token_bytes(one.token)));
  };
  nb::list list;
  for (const PositionLogprobs& position : positions) {
    nb::list entries;
    entries.append(entry(position.chosen));
    for (const TokenLogprob& other : position.top) entries.append(entry(other));
    list.append(entries);
  }
  return list;
}

/// The fields that a piece and a whole choice share.
template <class Part>
nb::dict describe_text(const Part& part, const Tokenizer& tokenizer) {
  const std::optional<FinishDetail> finish = part.finish;
  nb::dict out;
  out["text"] = to_str(part.text);
  out["token_ids"] = part.token_ids;
  out["logprobs"] = to_list(part.logprobs, tokenizer);
  out["finish_reason"] = out["finish_detail"] = nb::none();
  if (finish) {
    out["finish_reason"] = to_str(openai::finish_reason(*finish));
    out["finish_detail"] = to_str(to_string(*finish));
  }
  return out;
}

}  // namespace

nb::str to_str(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

nb::dict to_dict(const Piece& piece, const Tokenizer& tokenizer) {
  nb::dict out = describe_text(piece, tokenizer);
  out["index"] = piece.choice;
  nb::list drafted;
  for (const bool guessed : piece.drafted) drafted.append(guessed);
  out["drafted"] = drafted;
  return out;
}

nb::dict to_dict(const Result& result, const Tokenizer& tokenizer, const chat::ReplyRules& rules) {
  nb::list choices;
  for (const Choice& choice : result.choices) {
    const chat::Reply reply = chat::read_reply(rules, choice);
    nb::list calls;
    for (const chat::ToolCall& call : reply.calls) {
      calls.append(nb::make_tuple(to_str(call.name), to_str(call.arguments)));
    }
    const nb::dict fields = describe_text(choice, tokenizer);
    fields["score"] = choice.score;
    fields["stop_index"] = choice.stop_index;
    fields["tool_calls"] = calls;
    if (reply.awaits_tools) fields["finish_reason"] = "tool_calls";
    choices.append(fields);
  }
  nb::dict out;
  out["choices"] = choices;
  out["prompt_token_ids"] = result.prompt_token_ids;
  out["prompt_logprobs"] = to_list(result.prompt_logprobs, tokenizer);
  out["seed"] = result.seed;
  out["cached_tokens"] = result.cached_tokens;
  out["accepted_draft_tokens"] = result.accepted_draft_tokens;
  out["rejected_draft_tokens"] = result.rejected_draft_tokens;
  out["first_token_seconds"] = result.first_token_seconds;
  out["seconds"] = result.seconds;
  out["queue_seconds"] = result.queue_seconds;
  out["pooled"] = result.pooled;
  out["error"] = to_str(result.error);
  return out;
}

nb::dict to_dict(const EngineStats& stats) {
  nb::dict out;
  out["prompt_tokens"] = stats.prompt_tokens;
  out["cached_tokens"] = stats.cached_tokens;
  out["generated_tokens"] = stats.generated_tokens;
  out["steps"] = stats.steps;
  out["rows"] = stats.rows;
  out["preemptions"] = stats.preemptions;
  out["drafted_tokens"] = stats.drafted_tokens;
  out["accepted_tokens"] = stats.accepted_tokens;
  out["running_requests"] = stats.running_requests;
  out["waiting_requests"] = stats.waiting_requests;
  out["kv_tokens"] = stats.kv_tokens;
  out["kv_tokens_held"] = stats.kv_tokens_held;
  return out;
}

}  // namespace paceline::python
