#include "engine/judging.h"

#include <algorithm>

#include "support/error.h"

namespace paceline {
namespace {

TokenId answer_token(const Encoder& encoder, std::string_view answer) {
  if (const std::optional<TokenId> token = encoder.find(answer)) return *token;
  fail(ErrorKind::bad_model, "a reranker of this kind needs the token '{}'", answer);
}

}  // namespace

Judging::Judging(const Encoder& encoder)
    : yes(answer_token(encoder, "yes")), no(answer_token(encoder, "no")) {
  const auto add = [&](const std::string& text) {
    for (const TokenId token : encoder.encode(text)) frame.push_back({token});
  };
  add(fmt::format("<|im_start|>system\n{}<|im_end|>\n<|im_start|>user\n", kQuestion));
  frame.push_back({FramePart::kFirstText});
  add("<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n");
}

std::string Judging::case_of(std::string_view task, std::string_view query,
                             std::string_view document) {
  return fmt::format("<Instruct>: {}\n<Query>: {}\n<Document>: {}", task, query, document);
}

bool is_judge(const std::string& name, const Outline& model, const TextCodec& codec) {
  constexpr std::string_view kName = "qwen3-reranker";
  const auto is_same = [](char letter, char small) {
    return letter == small || (letter >= 'A' && letter <= 'Z' && letter - 'A' + 'a' == small);
  };
  const std::string_view first_sentence =
      Judging::kQuestion.substr(0, Judging::kQuestion.find('.'));
  return model.family == "qwen3" &&
         (codec.chat_template_source().find(first_sentence) != std::string::npos ||
          std::search(name.begin(), name.end(), kName.begin(), kName.end(), is_same) != name.end());
}

}  // namespace paceline
