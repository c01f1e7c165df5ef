#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "paceline/types.h"

namespace paceline {

struct Message {
  std::string role;  ///< system, developer, user, assistant or tool.
  std::string content;
  /// A JSON object with any further fields for the template, such as `name` or `tool_calls`.
  std::string extra_json;
  /// Ranges of `content`, in bytes and in order, that the program wrote and not a user. A special
  /// token spelled there is that token.
  std::vector<std::pair<std::size_t, std::size_t>> markup;
};

/// A conversation, which the model's chat template turns into a prompt.
struct Chat {
  std::vector<Message> messages;
  std::string template_kwargs_json;  ///< A JSON object of further template variables.
  bool continue_final_message = false;
  /// Let special tokens spelled inside messages act as those tokens. By default they stay text.
  bool parse_special_tokens = false;
  /// Reaches the template in its own spelling. Unset takes the engine's.
  std::optional<ReasoningEffort> reasoning_effort;
  /// What the template takes for today, as YYYY-MM-DD. Empty takes the engine's.
  std::string template_date;
};

/// Raw text, which gets the tokenizer's own BOS; token ids, which get nothing; or a conversation.
using Prompt = std::variant<std::string, std::vector<TokenId>, Chat>;

enum class TopKTies {
  keep,   ///< Every token tied with the k-th survives.
  exact,  ///< Exactly k survive, lowest ids first.
};

/// As in transformers: false, true and "never".
enum class EarlyStopping { heuristic, when_enough, never };

/// A form that the output must have. Output that ends with `stop` always has it.
struct Constraint {
  enum class Kind {
    json_object,  ///< Any JSON object, on one line.
    json_schema,  ///< JSON, on one line, that is valid under the schema in `source`.
    regex,        ///< Text that the expression in `source` matches as a whole.
    choice,       ///< One of `choices`.
    /// Free text, markers and schemas, put together as the JSON in `source` says. The form is that
    /// of xgrammar's structural tags; docs/structured-output.md describes it.
    structural_tag,
  };

  Kind kind = Kind::json_object;
  std::string source;
  std::vector<std::string> choices;
  /// Literal text around the constrained part, such as the tags of a tool call. A special token
  /// spelled here is that token.
  std::string prefix;
  std::string suffix;

  bool operator==(const Constraint&) const = default;
};

/// How a model marks its thinking. A special token spelled here is that token.
struct ThinkingMarkers {
  std::string open = "<think>";  ///< It counts at the start of the output, or the prompt's end.
  std::string close = "</think>";
  bool starts_open = false;  ///< The prompt ends inside the thinking, though not with `open`.

  bool operator==(const ThinkingMarkers&) const = default;
};

/// How to decode. Unset sampling fields take the model's generation_config.json.
struct SamplingParams {
  int n = 1;
  std::optional<int> max_tokens;  ///< Unset runs to the context limit.
  int min_tokens = 0;
  std::optional<std::uint64_t> seed;  ///< Unset takes a fresh one, which the result reports.

  std::optional<float> temperature;  ///< Below 1e-5 is greedy.
  std::optional<int> top_k;          ///< 0 or -1 is off.
  TopKTies top_k_ties = TopKTies::keep;
  std::optional<float> top_p;
  std::optional<float> min_p;

  std::optional<float> repetition_penalty;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<TokenId, float> logit_bias;
  int no_repeat_ngram_size = 0;

  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool include_stop_str_in_output = false;
  bool ignore_eos = false;
  std::optional<Constraint> constraint;

  /// When set, each token comes with its logprob and this many of the likeliest alternatives.
  std::optional<int> logprobs;
  /// The same for the prompt's tokens. With `max_tokens` 0 the request only scores its prompt.
  std::optional<int> prompt_logprobs;

  int num_beams = 1;  ///< Above 1 is beam search, which returns the best `n`.
  int num_beam_groups = 1;
  float diversity_penalty = 0;
  float length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::heuristic;

  std::optional<int> draft_tokens;  ///< A fixed draft size; 0 turns drafting off.

  /// Thinking is closed after this many tokens, and the answer follows.
  std::optional<int> thinking_token_budget;
  ThinkingMarkers thinking;  ///< Only the budget looks at these.

  /// The index of the first token that `prompt_logprobs` scores. Those before it are quicker to
  /// compute, and may come from the prefix cache.
  int prompt_logprobs_from = 1;

  /// The output never has the tokens of one of these, with or without a space before it.
  std::vector<std::string> bad_words;
  std::vector<TokenId> allowed_token_ids;  ///< Unless it is empty, no other token is drawn.
};

/// Asks for a vector or a score, and not for text. Unset fields follow the model's files.
struct PoolingParams {
  /// With this, the prompt is a query, and the result is this document's score.
  std::optional<std::string> document;
  std::optional<int> dimensions;  ///< Keeps only the first of a vector's numbers.
  std::optional<bool> normalize;  ///< Whether the vector is then scaled to a length of 1.
  /// Cuts a longer input down to this many tokens, or with -1 to the context limit.
  std::optional<int> truncate_prompt_tokens;
  std::optional<std::string> prompt_name;  ///< One of the model's own instructions, as "query".
  std::optional<std::string> instruction;  ///< Or the text of one.
};

struct Request {
  Prompt prompt;
  SamplingParams params;
  /// Requests with different salts share no cached prefix, and nothing that a drafter remembers.
  std::string cache_salt;
  /// Text that the output is expected to resemble, such as a file to be edited. It changes only the
  /// speed. At most 1 MiB.
  std::string prediction;
  /// Requests with the same id, other than 0, take their turns in the engine as one. Give one id to
  /// the many prompts of a call, so that they do not hold up other callers. It changes only when
  /// answers come.
  std::uint64_t call_id = 0;
  std::string lora;  ///< The name of one of the engine's adapters. Empty is the model as it is.
  /// If set, nothing is generated, `params` is not read, and the answer is Result::pooled.
  std::optional<PoolingParams> pooling;
};

}  // namespace paceline
