#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decode/sequence.h"
#include "disk/digest.h"
#include "draft/drafter.h"
#include "engine/mailbox.h"
#include "paceline/engine.h"
#include "scheduler/scheduler.h"

namespace paceline {

/// A request that has passed every check.
struct Order {
  std::uint64_t id = 0;
  std::vector<TokenId> prompt;
  int system_prompt_length = 0;  ///< Where the cache needs to know.
  Rules rules;
  std::string salt;
  const Adapter* adapter = nullptr;
  // For the prefixes on disk, if they are kept.
  std::vector<disk::Digest> prefix_names;
  std::int64_t prefix_rank = 0;
  std::uint64_t call = 0;
  // For the drafters, if there are any.
  std::shared_ptr<const SuffixIndex> prediction;
  std::shared_ptr<const SuffixIndex> shared_prompt;
  std::shared_ptr<Mailbox> mailbox;
};

/// One request inside the engine: its sequences, and their tracks in the scheduler.
///
/// A step walks a plain sequence itself. Any other use of logits (scoring the prompt, forking
/// choices, ranking beams) goes through `ask` and `hear`, so the step knows of none of them.
class Generation : public Job {
 public:
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;
  virtual ~Generation() = default;

  /// Runs a part of a step that concerns this request alone. If that throws, the request is broken,
  /// and no later part of it is run. Returns whether it is still whole.
  template <class Part>
  bool attempt(const Part& part) {
    if (broken_) return false;
    try {
      part();
    } catch (const std::exception& error) {
      break_with(error);
    }
    return !broken_;
  }

  /// The track's sequence, if its last row serves only to draw that sequence's next token.
  virtual Sequence* plain_sequence(int track) = 0;
  /// What a drafter may know of a track, if it has a plain sequence that may be drafted for.
  /// `draft_tokens` is the engine's fixed size, which the request's own replaces.
  std::optional<SequenceView> draft_view(int track, std::optional<int> draft_tokens);
  /// Adds the other draws that the chunk's logits are wanted for.
  void ask(const Chunk& chunk, int first_logit_row, std::vector<Draw>& draws);
  /// Takes the answers to those draws.
  void hear(const Chunk& chunk, std::span<const Pick> picks);
  /// Ends a step: brings the tracks and the mailbox up to date. Returns whether the request ended.
  bool settle(KvCache& cache);

  /// Is told that it cannot grow although it has the cache to itself. Returns whether it has found
  /// a way to go on.
  virtual bool start_over(KvCache& /*cache*/) { return false; }
  /// Ends every sequence with the tokens so far; or, if it is broken, with an error and the tokens
  /// that were posted. It never throws.
  void abort(FinishDetail reason, std::string_view error = {});
  /// Hands over the result of a request that has ended.
  void close();

  const Order& order() const { return order_; }
  /// Adds the tokens that it has not counted yet. The prompt's count once it is computed.
  void count_into(EngineStats& totals);

  /// Of its salt and adapter. Its tracks' tenant differs if the prefix cache is off.
  Tenant tenant = 0;
  int saved_blocks = 0;  ///< Of its prompt, that have been offered to the disk.
  int accepted_guesses = 0;
  int rejected_guesses = 0;

 protected:
  explicit Generation(Order order);

  const Rules& rules() const { return order_.rules; }
  /// Points a track at a sequence that wants its next token.
  static void follow(Track& track, const Sequence& sequence);
  void post(int choice, const Sequence& sequence, std::optional<double> score);
  /// Records that a pick failed, which ends the request with this step.
  void note_failed_pick();
  void keep_pooled(std::vector<float> vector) { pooled_ = std::move(vector); }

 private:
  void break_with(const std::exception& error);

  /// `ask` and `hear` for a track's last row, where that is not a plain sequence's.
  virtual void ask_next(int track, int logit_row, std::vector<Draw>& draws) = 0;
  virtual void hear_next(int track, std::span<const Pick> picks) = 0;
  /// Returns whether every sequence has ended.
  virtual bool settle_sequences(KvCache& cache) = 0;
  virtual void end_sequences(FinishDetail reason) = 0;

  Order order_;
  std::vector<PositionLogprobs> prompt_logprobs_;
  std::vector<float> pooled_;
  std::string error_;
  bool broken_ = false;
  int new_tokens_ = 0;
  bool prompt_counted_ = false;
};

/// `n` independent choices, greedy or sampled.
std::unique_ptr<Generation> make_choices(Order order, const Vocabulary& vocabulary);
std::unique_ptr<Generation> make_beams(Order order, const Vocabulary& vocabulary);

}  // namespace paceline
