#include "openai/answer_size.h"

#include <algorithm>

#include "options/checks.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

std::int64_t bytes_per_token(const Call& call) {
  constexpr int kText = 8;
  const std::optional<int> alternatives = call.request.params.logprobs;
  if (!alternatives) return kText;
  const int entry =
      call.shape.endpoint == Endpoint::completions ? 32 : 72;  // A chat's has `bytes`.
  return kText + std::int64_t{entry} * (*alternatives + 1);
}

}  // namespace

// A plain answer grows no faster than the model writes, but these multiply each token.
void bound_answer(Call& call, const Engine& engine) {
  if (!call.shape.echo && !call.shape.logprobs) return;
  SamplingParams& params = call.request.params;
  check_sampling_params(params);
  const std::int64_t context = engine.max_model_len();
  std::int64_t echoed = 0;
  for (std::size_t i = 0; call.shape.echo && i < call.prompts.size(); ++i) {
    // A longer prompt gets the engine's own refusal.
    echoed += std::min<std::int64_t>(std::ssize(engine.tokenizer().encode_prompt(call.prompts[i])),
                                     context);
  }
  const std::int64_t tokens = kMaxAnswerBytes / bytes_per_token(call) / params.n;
  const auto prompts = static_cast<std::int64_t>(call.request_count());
  const std::int64_t room = (tokens - echoed) / prompts;
  const bool has_limit = params.max_tokens >= 0;
  const std::int64_t wanted = std::min<std::int64_t>(
      has_limit ? *params.max_tokens : std::max(params.min_tokens, 1), context);
  if (echoed > tokens || wanted > room) {
    fail(ErrorKind::invalid_argument,
         "the answer could take {} MiB, and the limit is {}; ask for a smaller n, fewer logprobs, "
         "a shorter echo or fewer max_tokens",
         ((echoed + wanted * prompts) * params.n * bytes_per_token(call) >> 20) + 1,
         kMaxAnswerBytes >> 20);
  }
  if (!has_limit && room < context) params.max_tokens = static_cast<int>(room);
}

}  // namespace paceline::openai
