#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/types.h"

namespace paceline {

/// Why a choice ended. It always comes with the tokens made so far.
enum class FinishDetail {
  eos,
  stop_string,
  stop_token,
  max_tokens,
  context_full,
  out_of_memory,
  cancelled,
  error,
};

/// The enumerator's own name.
std::string_view to_string(FinishDetail detail);

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
};

/// The model's own logprobs at one position, before penalties and filters.
struct PositionLogprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;
};

struct Choice {
  std::string text;                ///< Valid UTF-8, without EOS or the stop string.
  std::vector<TokenId> token_ids;  ///< With EOS.
  std::vector<PositionLogprobs> logprobs;
  /// For beams, the sequence score with its length penalty. Otherwise the summed logprob, given
  /// when logprobs were asked for.
  std::optional<double> score;
  FinishDetail finish = FinishDetail::error;
  std::optional<int> stop_index;  ///< With FinishDetail::stop_string, its place in `stop`.
};

struct Result {
  std::vector<Choice> choices;
  std::vector<TokenId> prompt_token_ids;
  /// When asked for: for every prompt token from `prompt_logprobs_from`, by default the second.
  std::vector<PositionLogprobs> prompt_logprobs;
  std::uint64_t seed = 0;
  int cached_tokens = 0;  ///< Prompt tokens that the prefix cache served.
  int accepted_draft_tokens = 0;
  int rejected_draft_tokens = 0;
  std::string error;  ///< The cause, where a choice ended with FinishDetail::error.
  /// Both count from when the request was queued. The first is unset if no token was made.
  std::optional<double> first_token_seconds;
  double seconds = 0;
  std::optional<double> queue_seconds;  ///< Until its first step. Unset if it had none.
  /// For a request with `pooling`: its vector, or its score alone. Its one choice ends with
  /// `max_tokens` if all went well; otherwise this is empty.
  std::vector<float> pooled;
};

/// What one choice has gained since its last piece. A choice's pieces add up to its Choice.
struct Piece {
  int choice = 0;
  std::string text;
  std::vector<TokenId> token_ids;
  std::vector<PositionLogprobs> logprobs;
  std::vector<bool> drafted;           ///< For each token, whether a drafter had guessed it.
  std::optional<FinishDetail> finish;  ///< Set on a choice's last piece.
};

}  // namespace paceline
