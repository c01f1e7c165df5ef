#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "openai/call.h"
#include "paceline/engine.h"

namespace paceline::openai {

/// A call's results, one for each of its prompts.
using Results = std::span<const Result* const>;

/// Writes the answer to one call: as a whole body, or as server-sent events in the order declared.
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  /// If a result failed, the body has an `error` beside the tokens that were made.
  virtual Json body(Results results) = 0;

  virtual std::string opening_events() = 0;
  /// Empty if the piece has nothing to show yet.
  virtual std::string piece_events(std::size_t prompt, const Piece& piece) = 0;
  virtual std::string closing_events(Results results) = 0;
};

/// What an answer is written from. The shape must outlive the writer.
struct AnswerSource {
  const ResponseShape& shape;
  std::string token;  ///< Unique to this answer; its ids are made from it.
  std::string model;
  Tokenizer tokenizer;
};

/// For the call's endpoint. The call must outlive it.
std::unique_ptr<AnswerWriter> make_writer(const Call& call, AnswerSource source);

std::unique_ptr<AnswerWriter> make_choices_writer(const Call& call, AnswerSource source);
std::unique_ptr<AnswerWriter> make_responses_writer(AnswerSource source);
/// A stream's first event says how many `prompt_tokens` there are.
std::unique_ptr<AnswerWriter> make_anthropic_writer(AnswerSource source,
                                                    std::size_t prompt_tokens = 0);

/// Why an answer is not to be taken for whole.
struct Failure {
  int status;
  std::string message;
};

/// That of the first result that failed, or that the server cancelled as it stopped.
std::optional<Failure> find_failure(Results results);
Json error_object(const Failure& failure);
/// The whole body, as Anthropic's API has it.
Json anthropic_error(const Failure& failure);

/// A server-sent event that is named after its data's `type`.
std::string typed_event(const Json& data);

}  // namespace paceline::openai
