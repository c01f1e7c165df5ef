#include "draft/draft_model.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "draft/budget.h"
#include "draft/draft_runner.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// A greedy request also gets the runners-up, as leaves beside the chain.
constexpr int kRanks = 3;
constexpr int kProbabilityClasses = 4;
/// How often a guess is taken to be right before the model has run.
constexpr float kUsualChance = 0.6F;
/// The share of the target's time in which a model that does not pay may try again.
constexpr double kProbingShare = 0.006;
/// How many of the target's steps a model may spend before it has shown anything.
constexpr double kTrialSteps = 4;
/// Catching up on a sequence is a cost shared by about this many later steps.
constexpr int kHorizonSteps = 3 * kMaxDraftDepth;
constexpr int kUsualBacklog = 2;

struct Trust {
  Calibration overall;
  Calibration by_kind[kRanks][kProbabilityClasses];
};

struct ModelTenant {
  Trust greedy;
  Trust sampled;
};

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::unique_ptr<Model> model, int vocabulary, Clock clock)
      : runner_(std::move(model), std::move(clock)), vocabulary_(vocabulary) {}

  void propose(Budget& budget) override {
    open_chains(budget);
    if (chains_.empty()) return;
    probing_seconds_ +=
        (std::exchange(untried_, false) ? kTrialSteps : kProbingShare) * budget.plain_seconds();
    // Catching up on every prompt is dear, so a new model is first tried on one sequence.
    const auto settled = [](const Chain& chain) { return chain.trust->overall.settled(); };
    if (on_trial_ && std::ranges::any_of(chains_, settled)) {
      on_trial_ = false;
      probing_seconds_ = 0;
    }
    if (!worth_a_pass(budget)) return probe(budget);
    probing_seconds_ = 0;
    do {
      extend_chains(budget);
      std::erase_if(chains_, [&](const Chain& chain) { return !can_go_on(budget, chain); });
    } while (!chains_.empty() && worth_a_pass(budget));
  }

  void release(const SequenceView& sequence) override {
    if (auto state = states_.extract(sequence.id)) runner_.release(state.mapped().track);
  }

 private:
  using Track = DraftRunner::Track;

  struct State {
    Track track;
    std::shared_ptr<ModelTenant> tenant;
  };

  struct Chain {
    int sequence;
    Track* track;
    Trust* trust;
    int tip = GuessTree::kRoot;
    bool broken = false;

    float chance() const { return trust->overall.chance(kUsualChance); }
  };

  void open_chains(Budget& budget) {
    chains_.clear();
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      if (budget.most_nodes(index) == 0 || std::ssize(chains_) == runner_.max_tracks()) continue;
      const SequenceView& sequence = budget.sequences()[index];
      State& state = states_[sequence.id];
      if (!state.tenant) state.tenant = tenants_.of(sequence.tenant);
      runner_.follow(state.track, sequence.tokens);
      if (!runner_.fits(state.track)) {
        runner_.release(state.track);  // Its blocks may let the others go on.
        continue;
      }
      const bool samples = sequence.filter.temperature > 0;
      chains_.push_back(
          {index, &state.track, samples ? &state.tenant->sampled : &state.tenant->greedy});
    }
  }

  bool can_go_on(Budget& budget, const Chain& chain) const {
    const GuessTree& tree = budget.tree(chain.sequence);
    const int deepest =
        std::min(budget.sequences()[chain.sequence].max_depth, budget.most_nodes(chain.sequence));
    return !chain.broken && tree.depth(chain.tip) < deepest &&
           tree.reach(chain.tip) * chain.chance() >= budget.least_reach(chain.sequence);
  }

  std::span<Track* const> tracks() {
    tracks_.clear();
    for (const Chain& chain : chains_) tracks_.push_back(chain.track);
    return tracks_;
  }

  /// Whether to extend the chains. If only those with a fixed size should be, drops the others.
  bool worth_a_pass(Budget& budget) {
    reaches_.clear();
    int horizon = 1;
    for (const Chain& chain : chains_) {
      reaches_.push_back(budget.tree(chain.sequence).reach(chain.tip) * chain.chance());
      const int left = budget.sequences()[chain.sequence].max_depth;
      horizon = std::max(horizon, left == kMaxDraftDepth ? kHorizonSteps : left);
    }
    const double pass = runner_.seconds(tracks(), kUsualBacklog);
    const double catching_up = runner_.seconds(tracks(), std::numeric_limits<int>::max()) - pass;
    if (!on_trial_ && budget.tokens_per_second(reaches_, pass + catching_up / horizon) >
                          budget.tokens_per_second())
      return true;

    const auto fixed = [&](const Chain& chain) {
      return budget.sequences()[chain.sequence].fixed_nodes.has_value();
    };
    if (std::ranges::none_of(chains_, fixed)) return false;
    std::erase_if(chains_, std::not_fn(fixed));
    return true;
  }

  /// One guess for one sequence, once enough time has been set aside, to see if things changed.
  void probe(Budget& budget) {
    const Chain nearest =
        std::ranges::min(chains_, {}, [](const Chain& c) { return c.track->backlog(); });
    chains_.assign(1, nearest);
    const bool under_way = on_trial_ && nearest.track->backlog() <= kUsualBacklog;
    if (!under_way && runner_.seconds(tracks(), std::numeric_limits<int>::max()) > probing_seconds_)
      return;
    extend_chains(budget);
    probing_seconds_ -= runner_.last_seconds();
  }

  void extend_chains(Budget& budget) {
    std::erase_if(chains_, [&](const Chain& chain) { return !runner_.reserve(*chain.track); });
    if (chains_.empty()) return;
    const double usual = runner_.seconds(tracks(), kUsualBacklog);

    draws_.clear();
    for (const Chain& chain : chains_) {
      const SequenceView& sequence = budget.sequences()[chain.sequence];
      // With the target's own noise, two similar distributions mostly draw the same token.
      NoiseKey noise = sequence.noise;
      noise.position += budget.tree(chain.sequence).depth(chain.tip);
      draws_.push_back({.filter = sequence.filter,
                        .noise = noise,
                        .want_logprobs = true,
                        .top_count = sequence.filter.temperature > 0 ? 0 : kRanks});
    }
    const std::span<const Pick> picks = runner_.advance(tracks(), draws_);
    budget.spend(std::min(usual, runner_.last_seconds()));
    for (std::size_t i = 0; i < chains_.size(); ++i) {
      add_guesses(budget.tree(chains_[i].sequence), chains_[i], picks[i]);
    }
  }

  void add_guesses(GuessTree& tree, Chain& chain, const Pick& pick) const {
    chain.broken = pick.failed || pick.token >= vocabulary_;
    if (chain.broken) return;
    const int parent = chain.tip;
    const auto add = [&](int rank, TokenId token, float logprob) {
      const float probability = std::exp(logprob);
      const int kind =
          std::min(static_cast<int>(probability * kProbabilityClasses), kProbabilityClasses - 1);
      // Even a token that the model thinks unlikely is often right when it comes first.
      const float score = rank == 0 ? 0.2F + 0.8F * probability : probability;
      return tree.add(parent, token, score, chain.trust->by_kind[rank][kind]);
    };

    chain.tip = add(0, pick.token, pick.logprob);
    tree.report(chain.tip, kUsualChance, chain.trust->overall);
    chain.track->tokens.push_back(pick.token);
    for (int rank = 1; rank < std::ssize(pick.top); ++rank) {
      if (pick.top[rank].token < vocabulary_)
        add(rank, pick.top[rank].token, pick.top[rank].logprob);
    }
  }

  DraftRunner runner_;
  int vocabulary_;
  TenantMemory<ModelTenant> tenants_;
  std::unordered_map<SequenceId, State> states_;
  bool untried_ = true;
  bool on_trial_ = true;
  double probing_seconds_ = 0;
  std::vector<Chain> chains_;
  std::vector<Track*> tracks_;
  std::vector<Draw> draws_;
  std::vector<float> reaches_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Model> model, int vocabulary,
                                            Clock clock) {
  return std::make_unique<ModelDrafter>(std::move(model), vocabulary, std::move(clock));
}

}  // namespace paceline
