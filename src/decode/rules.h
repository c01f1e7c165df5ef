#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/sampling.h"
#include "formats/generation_config.h"
#include "options/tables.h"
#include "paceline/request.h"
#include "paceline/result.h"

namespace paceline {

namespace grammar {
class Grammar;
}
class Encoder;

/// What a request's parameters are checked against, and completed from.
struct DecodeSetting {
  int vocabulary = 0;
  int context = 0;
  int pool_tokens = 0;
  GenerationConfig defaults;  ///< Its EOS and BOS ids are within the vocabulary.
};

/// How one request is decoded, with nothing left unset or unchecked.
struct Rules {
  SamplingParams params;  ///< As given. The fields below replace those of the same name.
  std::uint64_t seed = 0;
  Filter filter;
  float repetition_penalty = 1;
  std::vector<TokenId> eos_tokens;         ///< Empty under `ignore_eos`.
  std::vector<TokenId> suppressed_tokens;  ///< By the model's authors.
  std::optional<TokenId> pad_token;        ///< The model's, or else its first EOS.
  /// The least of the request's own limit, the context's and the pool's; and which it was.
  int max_tokens = 0;
  FinishDetail at_limit = FinishDetail::max_tokens;
  bool continues_prompt =
      false;  ///< The output carries on the prompt's text: it is no new message.
  /// The constraint, once the engine has compiled it.
  std::shared_ptr<const grammar::Grammar> grammar;
  /// The start of the answer, which the prompt already holds and the grammar goes on from.
  std::string prefill;
  int vocabulary = 0;                           ///< How many logits the model has.
  std::vector<std::uint64_t> allowed;           ///< `allowed_token_ids`, as a Draw takes them.
  std::vector<std::vector<TokenId>> bad_words;  ///< Once the engine has spelled them. None empty.

  bool is_beam_search() const { return params.num_beams > 1; }
};

/// Throws an Error that names the field and its range, or the two sizes that do not fit.
Rules make_rules(const SamplingParams& params, std::span<const TokenId> prompt,
                 const DecodeSetting& setting);

/// The tokens of each word, with and without a space before it, unless the model cannot draw them.
std::vector<std::vector<TokenId>> spell_bad_words(const Rules& rules, const Encoder& encoder);

}  // namespace paceline
