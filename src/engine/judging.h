#pragma once

#include <string>
#include <string_view>

#include "model/architecture.h"
#include "text/text_codec.h"

// Qwen3-Reranker is a language model that was taught to answer one fixed question. A document's
// score is the chance of "yes", against that of "no".

namespace paceline {

struct Judging {
  static constexpr std::string_view kQuestion =
      "Judge whether the Document meets the requirements based on the Query and the Instruct "
      "provided. Note that the answer can only be \"yes\" or \"no\".";
  static constexpr std::string_view kUsualTask =
      "Given a web search query, retrieve relevant passages that answer the query";

  /// Throws Error if the two answers are not tokens.
  explicit Judging(const Encoder& encoder);

  static std::string case_of(std::string_view task, std::string_view query,
                             std::string_view document);

  Frame frame;  ///< Around a case.
  TokenId yes;
  TokenId no;
};

/// Its config is that of any Qwen3, so it is known by its template, or else by its name.
bool is_judge(const std::string& name, const Outline& model, const TextCodec& codec);

}  // namespace paceline
