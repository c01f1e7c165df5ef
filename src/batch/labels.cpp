#include "batch/labels.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "batch/row_splitter.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::batch {
namespace {

constexpr std::size_t kMaxLabels = 256;
constexpr std::size_t kMaxLabelBytes = 1024;

/// What the chat template writes after an answer, found by trying it with two different ones.
std::vector<TokenId> end_of_turn(const Chat& question, const Tokenizer& tokenizer) {
  const auto encode_with = [&](const char* answer) {
    return tokenizer.encode_prompt(
        Chat{.messages = {{"user", "?"}, {"assistant", answer}, {"user", ""}},
             .template_kwargs_json = question.template_kwargs_json});
  };
  const std::vector<TokenId> one = encode_with("1");
  const std::vector<TokenId> two = encode_with("2");
  const auto after = std::mismatch(one.rbegin(), one.rend(), two.rbegin(), two.rend()).first.base();
  if (after == one.begin()) {
    fail(ErrorKind::invalid_argument, "the chat template leaves the model's answers out");
  }
  // Llama 2 puts a space first, which could as well lead on to another word.
  const auto last = std::find_if(
      after, one.end(), [&](TokenId token) { return tokenizer.token_bytes(token) != " "; });
  if (last != one.end()) return {after, last + 1};
  if (const std::optional<TokenId> eos = tokenizer.info().eos) return {*eos};
  fail(ErrorKind::invalid_argument, "the model has no token that ends an answer");
}

}  // namespace

Labels::Labels(std::vector<std::string> labels, std::string_view name)
    : labels_(std::move(labels)) {
  if (labels_.size() < 2 || labels_.size() > kMaxLabels) {
    fail(ErrorKind::invalid_argument, "{} must have 2 to {} labels, but has {}", name, kMaxLabels,
         labels_.size());
  }
  std::set<std::string_view> seen;
  for (std::string& label : labels_) {
    require_utf8(label, name);
    label = std::string(trim_cell(label));
    if (label.empty() || label.size() > kMaxLabelBytes ||
        label.find_first_of("\r\n") != label.npos) {
      fail(ErrorKind::invalid_argument, "each of {} must be one line of 1 to {} bytes, not {}",
           name, kMaxLabelBytes, quote_for_error(label));
    }
    if (!seen.insert(label).second) {
      fail(ErrorKind::invalid_argument, "{} has {} twice", name, quote_for_error(label));
    }
  }
}

std::string Labels::rule() const {
  std::string rule = "Answer with exactly one of these, and nothing else:";
  for (const std::string& label : labels_) rule += '\n' + label;
  return rule;
}

std::vector<Request> Labels::requests(Chat question, const Tokenizer& tokenizer) const {
  const std::vector<TokenId> ending = end_of_turn(question, tokenizer);
  // The template spells the answer, since only it knows whether a space comes first.
  question.messages.push_back({.role = "assistant"});
  question.continue_final_message = true;
  std::vector<std::vector<TokenId>> prompts;
  for (const std::string& label : labels_) {
    question.messages.back().content = label;
    std::vector<TokenId>& prompt = prompts.emplace_back(tokenizer.encode_prompt(question));
    prompt.insert(prompt.end(), ending.begin(), ending.end());
  }

  // What all of them start with is equally likely for each, and cancels out.
  auto shared = static_cast<int>(prompts.front().size()) - 1;
  for (const std::vector<TokenId>& prompt : prompts) {
    const auto differs = std::ranges::mismatch(prompt, prompts.front()).in1;
    shared = std::min(shared, static_cast<int>(differs - prompt.begin()));
  }
  const SamplingParams params{
      .max_tokens = 0, .prompt_logprobs = 0, .prompt_logprobs_from = std::max(shared, 1)};
  std::vector<Request> requests;
  requests.reserve(prompts.size());
  for (std::vector<TokenId>& prompt : prompts) requests.push_back({std::move(prompt), params});
  return requests;
}

Verdict Labels::choose(std::span<const std::vector<float>> logprobs) const {
  std::vector<double> scores;
  for (const std::vector<float>& tokens : logprobs) {
    scores.push_back(std::accumulate(tokens.begin(), tokens.end(), 0.0));
  }
  const auto best = std::ranges::max_element(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - *best);
  // Further digits would say nothing, and would differ between C libraries.
  return {labels_.at(best - scores.begin()), std::round(1e6 / total) / 1e6};
}

}  // namespace paceline::batch
