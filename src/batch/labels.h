#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/engine.h"

namespace paceline::batch {

/// One of the labels, and its probability among them.
struct Verdict {
  std::string label;
  double probability = 0;
};

/// The answers that a question allows, and how a model's choice among them is found.
///
/// Nothing is generated. Each label is scored as a whole answer, up to the token that ends the
/// model's turn. Without that token "No" would get all the probability of "No idea" as well.
class Labels {
 public:
  /// Throws Error unless there are 2 to 256 of them, all different, each a short line of text.
  /// The error calls them `name`.
  Labels(std::vector<std::string> labels, std::string_view name);

  /// Tells the model what it may answer.
  std::string rule() const;
  /// One for each label. They score only the tokens in which they differ, so that the question
  /// before those is computed once, and shared through the prefix cache.
  std::vector<Request> requests(Chat question, const Tokenizer& tokenizer) const;
  /// Takes each request's prompt logprobs. A tie goes to the earlier label.
  Verdict choose(std::span<const std::vector<float>> logprobs) const;

 private:
  std::vector<std::string> labels_;
};

}  // namespace paceline::batch
