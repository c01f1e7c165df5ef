#include "decode/rules.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "options/checks.h"
#include "support/error.h"
#include "text/encoder.h"

namespace paceline {
namespace {

void check_token(std::string_view field, TokenId token, int vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  fail(ErrorKind::invalid_argument, "{} has the token id {}, but this model's are from 0 to {}",
       field, token, vocabulary - 1);
}

void check_tokens(const SamplingParams& params, int vocabulary) {
  for (const auto& [token, bias] : params.logit_bias) check_token("logit_bias", token, vocabulary);
  for (const TokenId token : params.stop_token_ids)
    check_token("stop_token_ids", token, vocabulary);
  for (const TokenId token : params.allowed_token_ids)
    check_token("allowed_token_ids", token, vocabulary);
}

std::vector<std::uint64_t> mask_of(std::span<const TokenId> tokens, int vocabulary) {
  std::vector<std::uint64_t> mask(tokens.empty() ? 0 : (vocabulary + 63) / 64);
  for (const TokenId token : tokens) mask[token / 64] |= std::uint64_t{1} << token % 64;
  return mask;
}

void check_prompt(std::span<const TokenId> prompt, const SamplingParams& params,
                  const DecodeSetting& setting) {
  for (const TokenId token : prompt) check_token("prompt", token, setting.vocabulary);
  const bool generates = params.max_tokens != 0;
  // LangChain knows this error by the words "prompt is too long", and others by OpenAI's phrase.
  if (std::ssize(prompt) + (generates ? 1 : 0) > setting.context) {
    fail(ErrorKind::context_length_exceeded,
         "prompt is too long: this model's maximum context length is {} tokens, but the prompt has "
         "{}{}",
         setting.context, prompt.size(), generates ? " and needs room for one more" : "");
  }
  if (std::ssize(prompt) > setting.pool_tokens) {
    fail(ErrorKind::context_length_exceeded,
         "prompt is too long: the prompt has {} tokens, but the KV pool holds {}, so this model's "
         "maximum context length is {} tokens",
         prompt.size(), setting.pool_tokens, setting.pool_tokens);
  }
}

// A model's default that a request could not have asked for is passed over.
template <class T>
T choose(std::string_view name, std::optional<T> asked, std::optional<T> by_default, T otherwise) {
  if (asked) return *asked;
  return by_default && is_in_sampling_range(name, *by_default) ? *by_default : otherwise;
}

Filter make_filter(const SamplingParams& params, const DecodeSetting& setting) {
  const GenerationConfig& model = setting.defaults;
  const std::optional<float> by_default = model.do_sample == false ? 0.F : model.temperature;
  const float temperature = choose("temperature", params.temperature, by_default, 1.F);
  if (temperature < kGreedyBelow) return {};
  const int top_k = choose("top_k", params.top_k, model.top_k, 0);
  return {.temperature = temperature,
          .top_k = top_k > 0 && top_k < setting.vocabulary ? top_k : 0,
          .exact_top_k = params.top_k_ties == TopKTies::exact,
          // The likeliest token always survives.
          .top_p = std::max(choose("top_p", params.top_p, model.top_p, 1.F), 1e-7F),
          .min_p = choose("min_p", params.min_p, model.min_p, 0.F)};
}

// Below 2^53, so that it survives a client whose numbers are doubles.
std::uint64_t fresh_seed() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) fail(ErrorKind::io, "the system gave no random seed");
  return bits >> 11;
}

}  // namespace

Rules make_rules(const SamplingParams& params, std::span<const TokenId> prompt,
                 const DecodeSetting& setting) {
  check_sampling_params(params);
  check_tokens(params, setting.vocabulary);
  check_prompt(prompt, params, setting);

  Rules rules{.params = params,
              .seed = params.seed ? *params.seed : fresh_seed(),
              .repetition_penalty = params.repetition_penalty.value_or(1),
              .max_tokens = token_limit(params)};
  rules.vocabulary = setting.vocabulary;
  rules.allowed = mask_of(params.allowed_token_ids, setting.vocabulary);
  if (!params.ignore_eos) rules.eos_tokens = setting.defaults.eos_tokens;
  std::ranges::copy_if(setting.defaults.suppressed_tokens,
                       std::back_inserter(rules.suppressed_tokens),
                       [&](TokenId token) { return token < setting.vocabulary; });
  rules.pad_token = setting.defaults.pad_token;
  if (!rules.pad_token && !rules.eos_tokens.empty()) rules.pad_token = rules.eos_tokens.front();
  const auto limit_length = [&](int length, FinishDetail reason) {
    const int room = length - static_cast<int>(prompt.size());
    if (room >= rules.max_tokens) return;
    rules.max_tokens = room;
    rules.at_limit = reason;
  };
  limit_length(setting.context, FinishDetail::context_full);
  // Beams inherit nothing, and only the scheduler can tell how many blocks they will share.
  if (rules.is_beam_search()) return rules;

  limit_length(setting.pool_tokens + 1, FinishDetail::out_of_memory);  // The last takes no slot.
  rules.filter = make_filter(params, setting);
  rules.repetition_penalty = choose("repetition_penalty", params.repetition_penalty,
                                    setting.defaults.repetition_penalty, 1.F);
  return rules;
}

std::vector<std::vector<TokenId>> spell_bad_words(const Rules& rules, const Encoder& encoder) {
  std::vector<std::vector<TokenId>> spelled;
  for (const std::string& given : rules.params.bad_words) {
    const std::string word = given.substr(std::min(given.find_first_not_of(' '), given.size() - 1));
    for (const std::string& form : {word, ' ' + word}) {
      std::vector<TokenId> tokens = encoder.encode(form);
      if (tokens.empty() || tokens.back() >= rules.vocabulary) continue;
      spelled.push_back(std::move(tokens));
    }
  }
  return spelled;
}

}  // namespace paceline
