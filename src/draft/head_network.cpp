#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "draft/draft_pool.h"
#include "draft/network.h"

namespace paceline {
namespace {

constexpr int kHeadWidth = 4;
constexpr int kHeadDepth = 8;

/// A head's position i pairs the target's features at i with the token at i + 1. Only true tokens
/// ever enter its KV store, so a verification leaves nothing to undo.
class HeadNetwork final : public Network {
 public:
  HeadNetwork(std::unique_ptr<Head> head, std::shared_ptr<const FeatureStore> features)
      : head_(std::move(head)),
        features_(std::move(features)),
        pool_(head_->limits(), CacheLayout(head_->limits().pool_blocks)),
        batch_(head_->limits().pool_blocks) {}

  Limits limits() const override {
    const bool drafts_blocks = head_->block_depth() > 0;
    const int depth = drafts_blocks ? head_->block_depth() : kHeadDepth;
    const int rows_of_a_tip = head_->attends() ? depth : 1;
    return {.width = kHeadWidth,
            .tips = std::min(head_->limits().logit_rows, head_->limits().rows / rows_of_a_tip),
            .depth = depth,
            .drafts_blocks = drafts_blocks};
  }

  Diagnosis diagnosis() const override {
    return {"the draft head",
            "it was trained for another model or fine-tune, or on other layers than it reads here"};
  }

  std::optional<int> follow(const SequenceView& sequence) override {
    const int length = length_of(sequence);
    // In the step that ends a prompt, the features that it would need are still to be computed.
    if (length == 0 || sequence.computed < length) return std::nullopt;
    Track& track = tracks_[sequence.id];
    track.outputs.clear();
    track.computed = head_->attends() ? std::min(track.computed, length - 1) : length - 1;
    if (head_->attends()) pool_.share(track, sequence.cache_tenant, sequence.tokens.subspan(1));
    if (!head_->attends() || pool_.fits(track, length)) return length - track.computed;
    pool_.release(track);  // Its blocks may let the others go on.
    return std::nullopt;
  }

  void catch_up(const SequenceView& sequence, int rows) override {
    Track& track = tracks_.at(sequence.id);
    const int end = std::min(track.computed + rows, length_of(sequence) - 1);
    if (end <= track.computed || !pool_.reserve(track, length_of(sequence))) return;
    while (track.computed < end)
      compute(sequence, track, std::min(end, track.computed + head_->limits().rows));
  }

  void expand(std::span<const Tip> tips, int count, Listener listener) override {
    served_.clear();
    if (tips.front().node == GuessTree::kRoot) {
      lay_out_roots(tips);
    } else {
      lay_out_guesses(tips);
    }
    if (served_.empty()) return;

    next_states_.resize(served_.size() * head_->state_size());
    head_->forward(batch_, states_, next_states_);
    const std::span<const Pick> picks = head_->rank(batch_, count);
    for (int i = 0; i < std::ssize(served_); ++i) {
      const Tip& tip = tips[served_[i]];
      track_of(tip).outputs[tip.node] = state_at(next_states_, i);
      listener(served_[i], picks[i].top);
    }
  }

  void release(SequenceId sequence) override {
    if (auto track = tracks_.extract(sequence)) pool_.release(track.mapped());
  }

 private:
  using State = std::vector<float>;

  struct Track : DraftPool::Table {
    State root_input;
    std::map<int, State> outputs;  ///< Of the nodes that this step has expanded.
  };

  static int length_of(const SequenceView& sequence) {
    return static_cast<int>(sequence.tokens.size()) - 1;
  }

  Track& track_of(const Tip& tip) { return tracks_.at(tip.sequence->id); }

  State state_at(std::span<const float> states, int row) const {
    const std::size_t size = head_->state_size();
    const auto state = states.subspan(row * size, size);
    return {state.begin(), state.end()};
  }

  TokenId readable(TokenId token) const { return token < head_->vocabulary() ? token : 0; }

  void clear_batch() {
    batch_.clear();
    inputs_.clear();
    states_.clear();
  }

  void compute(const SequenceView& sequence, Track& track, int end) {
    clear_batch();
    add_true_rows(sequence, track, end);
    start_states();
    head_->forward(batch_, states_, {});
  }

  void lay_out_roots(std::span<const Tip> tips) {
    for (int index = 0; index < std::ssize(tips); ++index) {
      const SequenceView& sequence = *tips[index].sequence;
      Track& track = track_of(tips[index]);
      if (!head_->attends() ||
          pool_.catch_up(track, length_of(sequence), static_cast<int>(tips.size()),
                         [&](int end) { compute(sequence, track, end); })) {
        served_.push_back(index);
      }
    }
    if (served_.empty()) return;

    clear_batch();
    texts_.clear();
    for (const int index : served_) {
      const SequenceView& sequence = *tips[index].sequence;
      texts_.push_back(sequence.tokens);
      batch_.want_logits(add_true_rows(sequence, track_of(tips[index]), length_of(sequence)));
    }
    head_->expect(texts_);
    start_states();
    for (std::size_t i = 0; i < served_.size(); ++i)
      track_of(tips[served_[i]]).root_input = state_at(states_, batch_.logit_rows()[i]);
  }

  /// Adds the positions up to `end`, and their features. Returns the last row.
  int add_true_rows(const SequenceView& sequence, Track& track, int end) {
    const int first = std::exchange(track.computed, end);
    tokens_.clear();
    for (int position = first; position < end; ++position) {
      tokens_.push_back(readable(sequence.tokens[position + 1]));
      inputs_.resize(inputs_.size() + features_->width());
      features_->read(slot_of(sequence.blocks, position),
                      std::span(inputs_).last(features_->width()));
    }
    return head_->attends() ? batch_.add_sequence(track.blocks, first, tokens_)
                            : add_lone_row(tokens_.back());
  }

  int add_lone_row(TokenId token) {
    constexpr BlockId kUnused[] = {0};
    return batch_.add_sequence(kUnused, 0, {&token, 1});
  }

  void start_states() {
    states_.resize(batch_.rows().size() * head_->state_size());
    head_->start(batch_, inputs_, states_);
  }

  void lay_out_guesses(std::span<const Tip> tips) {
    clear_batch();
    for (int index = 0; index < std::ssize(tips); ++index) {
      if (index == 0 || tips[index].sequence != tips[index - 1].sequence) rows_of_nodes_.clear();
      batch_.want_logits(add_node(tips[index], tips[index].node));
      served_.push_back(index);
    }
  }

  /// Returns the node's row. Guesses' keys and values last for one pass only, so a head that
  /// attends gets the node's ancestors again. They are cheap: they skip the MLP and the logits.
  int add_node(const Tip& tip, int node) {
    if (const auto known = rows_of_nodes_.find(node); known != rows_of_nodes_.end())
      return known->second;
    const Track& track = track_of(tip);
    const State* input = &track.root_input;
    int row = 0;
    if (node == GuessTree::kRoot) {
      const TokenId token = readable(tip.sequence->tokens.back());
      row = batch_.add_sequence(track.blocks, track.computed - 1, {&token, 1});
    } else {
      const GuessTree::Node& guess = tip.tree->nodes()[node];
      const TokenId token = readable(guess.token);
      row = head_->attends() ? batch_.add_draft(token, add_node(tip, guess.parent))
                             : add_lone_row(token);
      input = &track.outputs.at(guess.parent);
    }
    states_.insert(states_.end(), input->begin(), input->end());
    rows_of_nodes_[node] = row;
    return row;
  }

  std::unique_ptr<Head> head_;
  std::shared_ptr<const FeatureStore> features_;
  DraftPool pool_;
  std::unordered_map<SequenceId, Track> tracks_;

  Batch batch_;
  std::vector<int> served_;  ///< The tip behind each logit row.
  std::map<int, int> rows_of_nodes_;
  std::vector<TokenId> tokens_;
  std::vector<std::span<const TokenId>> texts_;
  std::vector<float> inputs_;
  std::vector<float> states_;
  std::vector<float> next_states_;
};

}  // namespace

std::unique_ptr<Network> make_head_network(std::unique_ptr<Head> head,
                                           std::shared_ptr<const FeatureStore> features) {
  return std::make_unique<HeadNetwork>(std::move(head), std::move(features));
}

}  // namespace paceline
