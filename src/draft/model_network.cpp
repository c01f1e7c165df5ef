#include <algorithm>
#include <unordered_map>
#include <utility>

#include "draft/draft_pool.h"
#include "draft/network.h"

namespace paceline {
namespace {

class ModelNetwork final : public Network {
 public:
  explicit ModelNetwork(std::unique_ptr<Model> model)
      : model_(std::move(model)),
        pool_(model_->limits(), model_->cache_layout()),
        batch_(model_->cache_layout()) {}

  Limits limits() const override {
    return {.width = 1,
            .tips = std::min(model_->limits().rows, model_->limits().logit_rows),
            .depth = kMaxDraftDepth};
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
      // The target's vocabulary may be padded further than this model's.
      track.tokens.push_back(token < model_->vocabulary() ? token : 0);
    }
    track.verified = track.length();
    if (pool_.fits(track, track.length())) return track.length() - track.computed;
    pool_.release(track);  // Its blocks may let the others go on.
    return std::nullopt;
  }

  void expand(std::span<const Tip> tips, int count, Listener listener) override {
    served_.clear();
    for (int index = 0; index < std::ssize(tips); ++index) {
      const auto& [sequence, tree, node] = tips[index];
      Track& track = tracks_.at(sequence->id);
      if (node != GuessTree::kRoot) track.tokens.push_back(tree->nodes()[node].token);
      const auto compute = [&](int end) {
        batch_.clear();
        add_rows(track, end);
        model_->forward(batch_);
      };
      if (pool_.catch_up(track, track.length(), static_cast<int>(tips.size()), compute)) {
        served_.emplace_back(index, &track);
      }
    }
    if (served_.empty()) return;

    batch_.clear();
    draws_.clear();
    for (const auto& [index, track] : served_) {
      const int logit_row = batch_.want_logits(add_rows(*track, track->length()));
      draws_.push_back({.logit_row = logit_row, .want_logprobs = true, .top_count = count});
    }
    model_->forward(batch_);
    model_->draw(draws_);
    const std::span<const Pick> picks = model_->read();
    for (std::size_t i = 0; i < picks.size(); ++i) listener(served_[i].first, picks[i].top);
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
  std::vector<std::pair<int, Track*>> served_;
};

}  // namespace

std::unique_ptr<Network> make_model_network(std::unique_ptr<Model> model) {
  return std::make_unique<ModelNetwork>(std::move(model));
}

}  // namespace paceline
