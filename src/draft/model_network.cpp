#include <algorithm>
#include <unordered_map>
#include <utility>

#include "draft/draft_pool.h"
#include "draft/network.h"

namespace paceline {
namespace {

constexpr int kLongestChain = 12;

class ModelNetwork final : public Network {
 public:
  explicit ModelNetwork(std::unique_ptr<Model> model)
      : model_(std::move(model)),
        pool_(model_->limits(), model_->cache_layout()),
        batch_(model_->cache_layout()) {}

  Limits limits() const override {
    return {.width = 1,
            .tips = std::min(model_->limits().rows, model_->limits().logit_rows),
            .depth = kMaxDraftDepth,
            // A state could not go back to the middle of a chain.
            .chain = pool_.has_states() ? 1 : kLongestChain};
  }

  Diagnosis diagnosis() const override {
    return {"the draft model", "it was trained on other text than the model, or is damaged"};
  }

  std::optional<int> follow(const SequenceView& sequence) override {
    Track& track = tracks_[sequence.id];
    // What was computed for guesses that came true is kept, except for the last token's logits.
    const int reusable = std::min(track.computed, static_cast<int>(sequence.tokens.size()) - 1);
    int kept = std::min(track.verified, reusable);
    if (!pool_.has_states()) {
      while (kept < reusable && track.tokens[kept] == sequence.tokens[kept]) ++kept;
    } else if (kept < std::min(track.verified, track.computed)) {
      kept = 0;  // A state cannot go back, and the one for true tokens has seen no guess.
    }
    track.computed = kept;

    track.tokens.resize(track.verified);
    for (const TokenId token : sequence.tokens.subspan(track.verified)) {
      track.tokens.push_back(readable(token));
    }
    track.verified = track.length();
    pool_.share(track, sequence.cache_tenant, sequence.tokens);
    if (pool_.fits(track, track.length())) return track.length() - track.computed;
    pool_.release(track);  // Its blocks may let the others go on.
    return std::nullopt;
  }

  void catch_up(const SequenceView& sequence, int rows) override {
    Track& track = tracks_.at(sequence.id);
    if (!pool_.reserve(track, track.length())) return;
    const int end = std::min(track.computed + rows, track.length() - 1);
    while (track.computed < end)
      compute(track, std::min(end, track.computed + model_->limits().rows));
    model_->read();  // Waits for a device, so that the time is this call's.
  }

  void expand(std::span<const Tip> tips, int count, Listener listener) override {
    chains_.clear();
    for (int first = 0, end = 1; first < std::ssize(tips); first = end++) {
      while (end < std::ssize(tips) && tips[end].sequence == tips[first].sequence) ++end;
      Track& track = tracks_.at(tips[first].sequence->id);
      lay_path(track, tips[end - 1]);
      const int through_first = track.length() - (end - first - 1);
      track.computed = std::min(track.computed, through_first - 1);
      if (pool_.reserve(track, track.length()) &&
          pool_.catch_up(track, through_first, static_cast<int>(tips.size()),
                         [&](int position) { compute(track, position); })) {
        chains_.push_back({&track, first, end});
      }
    }
    if (chains_.empty()) return;

    batch_.clear();
    draws_.clear();
    for (const auto& [track, first, end] : chains_) {
      const int last_row = add_rows(*track, track->length());
      for (int row = last_row + 1 - (end - first); row <= last_row; ++row) {
        draws_.push_back(
            {.logit_row = batch_.want_logits(row), .want_logprobs = true, .top_count = count});
      }
    }
    model_->forward(batch_);
    model_->draw(draws_);
    auto pick = model_->read().begin();
    for (const Chain& chain : chains_) {
      for (int tip = chain.first; tip < chain.end; ++tip) listener(tip, pick++->top);
    }
  }

  void release(SequenceId sequence) override {
    if (auto track = tracks_.extract(sequence)) pool_.release(track.mapped());
  }

 private:
  struct Track : DraftPool::Table {
    std::vector<TokenId> tokens;  ///< The true ones, and then guesses.
    int verified = 0;             ///< How many of `tokens` are true.

    int length() const { return static_cast<int>(tokens.size()); }
  };

  /// One sequence's tips in a pass.
  struct Chain {
    Track* track;
    int first;
    int end;
  };

  /// The target's vocabulary may be padded further than this model's.
  TokenId readable(TokenId token) const { return token < model_->vocabulary() ? token : 0; }

  /// Makes the track's guesses those that lead to `tip`, and forgets what was computed for others.
  void lay_path(Track& track, const Tip& tip) const {
    track.tokens.resize(track.verified + tip.tree->depth(tip.node));
    for (int node = tip.node; node != GuessTree::kRoot; node = tip.tree->nodes()[node].parent) {
      const int position = track.verified + tip.tree->depth(node) - 1;
      const TokenId token = readable(tip.tree->nodes()[node].token);
      if (std::exchange(track.tokens[position], token) != token)
        track.computed = std::min(track.computed, position);
    }
  }

  void compute(Track& track, int end) {
    batch_.clear();
    add_rows(track, end);
    model_->forward(batch_);
  }

  int add_rows(Track& track, int end) {
    const int first = std::exchange(track.computed, end);
    blocks_[0] = track.blocks;
    if (pool_.has_states()) {
      if (first == track.verified) {
        model_->edit_cache(
            1, {.copies = {{track.states[0] * kBlockTokens, track.states[1] * kBlockTokens}}});
      }
      blocks_[1] = {track.states[first < track.verified ? 0 : 1]};
    }
    return batch_.add_sequence(blocks_, first, std::span(track.tokens).first(end).subspan(first));
  }

  std::unique_ptr<Model> model_;
  DraftPool pool_;
  std::unordered_map<SequenceId, Track> tracks_;
  Batch batch_;
  GroupBlocks blocks_;
  std::vector<Draw> draws_;
  std::vector<Chain> chains_;
};

}  // namespace

std::unique_ptr<Network> make_model_network(std::unique_ptr<Model> model) {
  return std::make_unique<ModelNetwork>(std::move(model));
}

}  // namespace paceline
