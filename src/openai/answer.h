#pragma once

#include <memory>
#include <span>
#include <string>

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
  virtual std::string body(Results results) = 0;

  virtual std::string opening_events() = 0;
  /// Empty if the piece has nothing to show yet.
  virtual std::string piece_events(std::size_t prompt, const Piece& piece) = 0;
  virtual std::string closing_events(Results results) = 0;
};

/// What an answer is written from. The call must outlive the writer.
struct AnswerSource {
  const Call& call;
  std::string token;  ///< Unique to this answer; its ids are made from it.
  std::string model;
  Tokenizer tokenizer;
};

/// For `Api::completions` and `Api::chat`.
std::unique_ptr<AnswerWriter> make_choices_writer(AnswerSource source);
std::unique_ptr<AnswerWriter> make_responses_writer(AnswerSource source);

/// The first of the results that failed, or null.
const Result* first_failure(Results results);

}  // namespace paceline::openai
