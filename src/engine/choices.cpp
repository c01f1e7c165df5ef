#include <utility>

#include "engine/generation.h"

namespace paceline {
namespace {

/// The prompt is computed once, on one track. Every choice draws its first token from that track's
/// last row, and goes on along a fork of it.
class Choices final : public Generation {
 public:
  Choices(Order checked, const Vocabulary& vocabulary) : Generation(std::move(checked)) {
    sequences_.emplace_back(rules(), vocabulary, order().prompt);
  }

  Sequence* plain_sequence(int track) override {
    const SamplingParams& params = rules().params;
    const bool plain_start = params.n == 1 && !params.prompt_logprobs && rules().max_tokens > 0;
    return plain_start || forked_ ? &sequences_[track] : nullptr;
  }

 private:
  void ask_next(int /*track*/, int logit_row, std::vector<Draw>& draws) override {
    if (rules().max_tokens == 0) return;
    make_every_choice();
    for (Sequence& sequence : sequences_) draws.push_back(sequence.next_draw(logit_row));
  }

  void hear_next(int /*track*/, std::span<const Pick> picks) override {
    if (rules().max_tokens == 0) return end_sequences(FinishDetail::max_tokens);
    for (std::size_t choice = 0; choice < picks.size(); ++choice) {
      sequences_[choice].append(picks[choice]);
    }
  }

  bool settle_sequences(KvCache& cache) override {
    if (!past_prompt) return false;
    forked_ = true;
    tracks.reserve(sequences_.size());  // A fork that found no place would keep its blocks.
    while (tracks.size() < sequences_.size()) {
      tracks.push_back({.table = cache.fork(tracks.front().table)});
    }
    bool all_ended = true;
    for (int choice = 0; choice < std::ssize(sequences_); ++choice) {
      const Sequence& sequence = sequences_[choice];
      Track& track = tracks[choice];
      post_choice(choice);
      if (sequence.finish() == FinishDetail::error) note_failed_pick();
      if (sequence.finish()) {
        cache.release(track.table);
        track = {};
      } else {
        follow(track, sequence);
        all_ended = false;
      }
    }
    return all_ended;
  }

  void end_sequences(FinishDetail reason) override {
    make_every_choice();
    for (int choice = 0; choice < std::ssize(sequences_); ++choice) {
      if (!sequences_[choice].finish()) sequences_[choice].end(reason);
      post_choice(choice);
    }
  }

  void make_every_choice() {
    for (auto choice = static_cast<int>(sequences_.size()); choice < rules().params.n; ++choice) {
      sequences_.push_back(sequences_.front().as_choice(choice));
    }
  }

  void post_choice(int choice) {
    const Sequence& sequence = sequences_[choice];
    post(choice, sequence,
         rules().params.logprobs ? std::optional(sequence.summed_logprob()) : std::nullopt);
  }

  std::vector<Sequence> sequences_;
  bool forked_ = false;
};

}  // namespace

std::unique_ptr<Generation> make_choices(Order order, const Vocabulary& vocabulary) {
  return std::make_unique<Choices>(std::move(order), vocabulary);
}

}  // namespace paceline
