#include "decode/rules.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

constexpr float kGreedyBelow = 1e-5F;
constexpr int kNoLimit = std::numeric_limits<int>::max();

template <class T>
struct Range {
  T low;
  T high;

  bool holds(T value) const { return value >= low && value <= high; }  // False for NaN.

  void check(std::string_view field, std::optional<T> value) const {
    if (!value || holds(*value)) return;
    fail(ErrorKind::invalid_argument, "{} must be from {} to {}, but is {}", field, low, high,
         *value);
  }
};

template <class T>
Range(T, T) -> Range<T>;

constexpr Range<float> kTemperatures{0, 1000};
constexpr Range<int> kTopKs{-1, kNoLimit};
constexpr Range<float> kProbabilities{0, 1};
constexpr Range<float> kRepetitionPenalties{0.01F, 100};

void check_count(std::string_view field, std::size_t count, int most) {
  if (std::cmp_less_equal(count, most)) return;
  fail(ErrorKind::invalid_argument, "{} may have at most {} entries, but has {}", field, most,
       count);
}

void check_token(std::string_view field, TokenId token, int vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  fail(ErrorKind::invalid_argument, "{} has the token id {}, but this model's are from 0 to {}",
       field, token, vocabulary - 1);
}

void check_ranges(const SamplingParams& params) {
  Range{1, kMaxChoices}.check("n", params.n);
  Range{0, kNoLimit}.check("max_tokens", params.max_tokens);
  Range{0, params.max_tokens.value_or(kNoLimit)}.check("min_tokens", params.min_tokens);
  kTemperatures.check("temperature", params.temperature);
  kTopKs.check("top_k", params.top_k);
  kProbabilities.check("top_p", params.top_p);
  kProbabilities.check("min_p", params.min_p);
  kRepetitionPenalties.check("repetition_penalty", params.repetition_penalty);
  Range{-2.F, 2.F}.check("presence_penalty", params.presence_penalty);
  Range{-2.F, 2.F}.check("frequency_penalty", params.frequency_penalty);
  Range{0, 256}.check("no_repeat_ngram_size", params.no_repeat_ngram_size);
  Range{0, kMaxLogprobs}.check("logprobs", params.logprobs);
  Range{0, kMaxLogprobs}.check("prompt_logprobs", params.prompt_logprobs);
  Range{1, kMaxBeams}.check("num_beams", params.num_beams);
  Range{1, params.num_beams}.check("num_beam_groups", params.num_beam_groups);
  Range{0.F, 1000.F}.check("diversity_penalty", params.diversity_penalty);
  Range{-10.F, 10.F}.check("length_penalty", params.length_penalty);
  Range{0, kMaxDraftTokens}.check("draft_tokens", params.draft_tokens);
}

void check_lists(const SamplingParams& params, int vocabulary) {
  check_count("logit_bias", params.logit_bias.size(), kMaxLogitBiases);
  for (const auto& [token, bias] : params.logit_bias) {
    check_token("logit_bias", token, vocabulary);
    Range{-100.F, 100.F}.check("logit_bias", bias);
  }
  check_count("stop_token_ids", params.stop_token_ids.size(), kMaxStops);
  for (const TokenId token : params.stop_token_ids)
    check_token("stop_token_ids", token, vocabulary);

  check_count("stop", params.stop.size(), kMaxStops);
  for (const std::string& stop : params.stop) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      fail(ErrorKind::invalid_argument, "stop strings must have 1 to {} bytes, but one has {}",
           kMaxStopBytes, stop.size());
    }
    require_utf8(stop, "stop");
  }
}

void check_beams(const SamplingParams& params) {
  if ((params.num_beam_groups > 1) != (params.diversity_penalty > 0)) {
    fail(ErrorKind::invalid_argument,
         "num_beam_groups above 1 and diversity_penalty above 0 need each other, but are {} and {}",
         params.num_beam_groups, params.diversity_penalty);
  }
  if (params.num_beams == 1) return;
  if (params.num_beams % params.num_beam_groups != 0) {
    fail(ErrorKind::invalid_argument, "num_beam_groups must divide num_beams ({}), but is {}",
         params.num_beams, params.num_beam_groups);
  }
  Range{1, params.num_beams}.check("n, with num_beams,", params.n);
  Range{1, kNoLimit}.check("max_tokens, with num_beams,", params.max_tokens);

  // Clients send a temperature of 1 without being asked to, so that one is let through.
  const float temperature = params.temperature.value_or(1);
  const bool filtered =
      params.top_k.value_or(0) > 0 || params.top_p.value_or(1) < 1 || params.min_p.value_or(0) > 0;
  if (temperature >= kGreedyBelow && (temperature != 1 || filtered)) {
    fail(ErrorKind::invalid_argument,
         "num_beams above 1 does not sample: leave out temperature, top_k, top_p and min_p");
  }
}

// A stop could cut the output short of its form, and yet report it as whole.
void check_constraint(const SamplingParams& params) {
  if (!params.constraint) return;
  const char* other = params.num_beams > 1             ? "num_beams above 1"
                      : !params.stop.empty()           ? "stop"
                      : !params.stop_token_ids.empty() ? "stop_token_ids"
                                                       : nullptr;
  if (other == nullptr) return;
  fail(ErrorKind::invalid_argument,
       "{} cannot be used with structured output or a required tool call", other);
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
T choose(std::optional<T> asked, std::optional<T> by_default, Range<T> range, T otherwise) {
  if (asked) return *asked;
  return by_default && range.holds(*by_default) ? *by_default : otherwise;
}

Filter make_filter(const SamplingParams& params, const DecodeSetting& setting) {
  const GenerationConfig& model = setting.defaults;
  const std::optional<float> by_default = model.do_sample == false ? 0.F : model.temperature;
  const float temperature = choose(params.temperature, by_default, kTemperatures, 1.F);
  if (temperature < kGreedyBelow) return {};
  const int top_k = choose(params.top_k, model.top_k, kTopKs, 0);
  return {.temperature = temperature,
          .top_k = top_k > 0 && top_k < setting.vocabulary ? top_k : 0,
          .exact_top_k = params.top_k_ties == TopKTies::exact,
          // The likeliest token always survives.
          .top_p = std::max(choose(params.top_p, model.top_p, kProbabilities, 1.F), 1e-7F),
          .min_p = choose(params.min_p, model.min_p, kProbabilities, 0.F)};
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
  check_ranges(params);
  check_lists(params, setting.vocabulary);
  check_beams(params);
  check_constraint(params);
  check_prompt(prompt, params, setting);

  Rules rules{.params = params,
              .seed = params.seed ? *params.seed : fresh_seed(),
              .repetition_penalty = params.repetition_penalty.value_or(1),
              .max_tokens = params.max_tokens.value_or(kNoLimit)};
  if (!params.ignore_eos) rules.eos_tokens = setting.defaults.eos_tokens;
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
  rules.repetition_penalty = choose(params.repetition_penalty, setting.defaults.repetition_penalty,
                                    kRepetitionPenalties, 1.F);
  return rules;
}

}  // namespace paceline
