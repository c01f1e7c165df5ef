#include "draft/neural.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "draft/budget.h"
#include "draft/candidates.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// How many children a tip gets, and from how many tokens they are chosen when noise has a say.
constexpr int kRanks = 4;
constexpr int kSampledRanks = 32;
constexpr int kProbabilityClasses = 4;
/// How often a first choice is taken to be right before the network has run.
constexpr float kUsualChance = 0.6F;
/// The share of the target's time in which a network that does not pay may try again.
constexpr double kProbingShare = 0.006;
/// How many of the target's steps a network may spend before it has shown anything.
constexpr double kTrialSteps = 4;
/// Catching up on a sequence is a cost shared by about this many later steps.
constexpr int kHorizonSteps = 3 * kMaxDraftDepth;
constexpr int kUsualBacklog = 2;
/// A trial under way goes on, even if other drafters have won this many tokens in a step.
constexpr int kTrialBacklog = 8;
constexpr int kWholeBacklog = std::numeric_limits<int>::max();

struct Trust {
  Calibration overall;
  /// By whether another drafter has made the same guess, its rank, and its probability.
  Calibration by_kind[2][kRanks][kProbabilityClasses];
};

struct NeuralTenant {
  Trust greedy;
  Trust sampled;
};

class NeuralDrafter final : public Drafter {
 public:
  NeuralDrafter(std::unique_ptr<Network> network, int vocabulary, Clock clock)
      : network_(std::move(network)),
        limits_(network_->limits()),
        vocabulary_(vocabulary),
        clock_(std::move(clock)) {
    // A few passes now, so that the first decisions rest on the network's real speed.
    for (const int length : {2, 2, 2, kBlockTokens, 2}) rehearse(length);
  }

  void propose(Budget& budget) override {
    open_roots(budget);
    if (tips_.empty()) return;
    probing_seconds_ +=
        (std::exchange(untried_, false) ? kTrialSteps : kProbingShare) * budget.plain_seconds();
    // Catching up on every prompt is dear, so a new network is first tried on one sequence.
    const auto settled = [](const Tip& tip) { return tip.trust->overall.settled(); };
    if (on_trial_ && std::ranges::any_of(tips_, settled)) {
      on_trial_ = false;
      probing_seconds_ = 0;
    }
    if (!worth_a_pass(budget)) return probe(budget);
    probing_seconds_ = 0;
    do {
      run_pass(budget);
      choose_tips(budget);
    } while (!tips_.empty() && worth_a_pass(budget));
  }

  void release(const SequenceView& sequence) override {
    tenants_in_use_.erase(sequence.id);
    network_->release(sequence.id);
  }

 private:
  struct Tip {
    int sequence;
    int node;
    Trust* trust;
    int rows = 1;  ///< More at a root that the network has fallen behind on.
    int context = 0;

    float chance() const { return trust->overall.chance(kUsualChance); }
  };

  void rehearse(int length) {
    const std::vector<TokenId> tokens(length);
    constexpr BlockId kBlocks[] = {0};
    const SequenceView sequence{.tokens = tokens, .blocks = kBlocks, .computed = length - 1};
    const GuessTree tree;
    if (const std::optional<int> rows = network_->follow(sequence)) {
      const Network::Tip tips[] = {{&sequence, &tree, GuessTree::kRoot}};
      const double start = clock_();
      network_->expand(tips, kRanks, [](int /*tip*/, std::span<const RankedToken> /*best*/) {});
      costs_.observe({.rows = *rows, .logit_rows = 1}, clock_() - start);
    }
    network_->release(sequence.id);
  }

  void open_roots(Budget& budget) {
    tips_.clear();
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      if (budget.most_nodes(index) == 0 || std::ssize(tips_) == limits_.tips) continue;
      const SequenceView& sequence = budget.sequences()[index];
      const std::optional<int> rows = network_->follow(sequence);
      if (!rows) continue;
      std::shared_ptr<NeuralTenant>& tenant = tenants_in_use_[sequence.id];
      if (!tenant) tenant = tenants_.of(sequence.tenant);
      tips_.push_back({.sequence = index,
                       .node = GuessTree::kRoot,
                       .trust = sequence.samples() ? &tenant->sampled : &tenant->greedy,
                       .rows = *rows,
                       .context = static_cast<int>(sequence.tokens.size())});
    }
  }

  /// Whether a child of the tip could get a row.
  bool is_promising(Budget& budget, const Tip& tip) const {
    const GuessTree& tree = budget.tree(tip.sequence);
    const float reach = tree.reach(tip.node);
    const int deepest = std::min(budget.sequences()[tip.sequence].max_depth, limits_.depth);
    const auto as_good = std::ranges::count_if(
        tree.nodes(), [&](const GuessTree::Node& node) { return node.reach >= reach; });
    return tree.depth(tip.node) < deepest && as_good < budget.most_nodes(tip.sequence) &&
           reach * tip.chance() >= budget.least_reach(tip.sequence);
  }

  /// The next pass expands the best of the last one's guesses.
  void choose_tips(Budget& budget) {
    std::erase_if(guesses_, [&](const Tip& tip) { return !is_promising(budget, tip); });
    std::ranges::sort(guesses_, {}, [&](const Tip& tip) {
      return std::tuple(-budget.tree(tip.sequence).reach(tip.node), tip.sequence, tip.node);
    });
    tips_.clear();
    for (const Tip& guess : guesses_) {
      if (std::ssize(tips_) == limits_.tips) break;
      if (std::ranges::count(tips_, guess.sequence, &Tip::sequence) < limits_.width)
        tips_.push_back(guess);
    }
    std::ranges::stable_sort(tips_, {}, &Tip::sequence);
  }

  /// Of a pass over the tips, with at most `most_rows` rows of each one's backlog.
  PassSize pass_size(int most_rows) const {
    PassSize size{.logit_rows = static_cast<int>(tips_.size())};
    for (const Tip& tip : tips_) {
      const int rows = std::min(tip.rows, most_rows);
      size.rows += rows;
      size.attended += rows * (2 * std::int64_t{tip.context} - rows) / 2;
      size.cached += tip.context;
    }
    return size;
  }

  /// Whether to expand the tips. If only those with a fixed size should be, drops the others.
  bool worth_a_pass(Budget& budget) {
    reaches_.clear();
    int horizon = 1;
    for (const Tip& tip : tips_) {
      const GuessTree& tree = budget.tree(tip.sequence);
      // There is nothing to add where another drafter is already sure.
      const float open = tree.reach(tip.node) * (1 - tree.covered(tip.node));
      reaches_.push_back(open * tip.chance());
      reaches_.push_back(open * (1 - tip.chance()) * tip.chance() / 2);  // The runner-up.
      const int left = budget.sequences()[tip.sequence].max_depth;
      horizon = std::max(horizon, left == kMaxDraftDepth ? kHorizonSteps : left);
    }
    const double pass = costs_.seconds(pass_size(kUsualBacklog));
    const double catching_up = costs_.seconds(pass_size(kWholeBacklog)) - pass;
    if (!on_trial_ && budget.tokens_per_second(reaches_, pass + catching_up / horizon) >
                          budget.tokens_per_second())
      return true;

    const auto fixed = [&](const Tip& tip) {
      return budget.sequences()[tip.sequence].fixed_nodes.has_value();
    };
    if (std::ranges::none_of(tips_, fixed)) return false;
    std::erase_if(tips_, std::not_fn(fixed));
    return true;
  }

  /// One pass for one sequence, once enough time has been set aside, to see if things changed.
  void probe(Budget& budget) {
    const Tip nearest = std::ranges::min(tips_, {}, &Tip::rows);
    tips_.assign(1, nearest);
    const bool under_way = on_trial_ && nearest.rows <= kTrialBacklog;
    if (!under_way && costs_.seconds(pass_size(kWholeBacklog)) > probing_seconds_) return;
    probing_seconds_ -= run_pass(budget);
  }

  /// Returns how long it took.
  double run_pass(Budget& budget) {
    asked_.clear();
    int ranks = kRanks;
    for (const Tip& tip : tips_) {
      const SequenceView& sequence = budget.sequences()[tip.sequence];
      asked_.push_back({&sequence, &budget.tree(tip.sequence), tip.node});
      if (sequence.samples()) ranks = kSampledRanks;
    }
    guesses_.clear();
    const double start = clock_();
    network_->expand(asked_, ranks, [&](int tip, std::span<const RankedToken> best) {
      add_guesses(budget, tips_[tip], best);
    });
    const double seconds = clock_() - start;
    budget.spend(std::min(seconds, costs_.seconds(pass_size(kUsualBacklog))));
    if (!guesses_.empty()) costs_.observe(pass_size(kWholeBacklog), seconds);
    return seconds;
  }

  void add_guesses(Budget& budget, const Tip& tip, std::span<const RankedToken> best) {
    GuessTree& tree = budget.tree(tip.sequence);
    candidates_.clear();
    for (const RankedToken& ranked : best) {
      if (ranked.token < vocabulary_)
        candidates_.push_back({ranked.token, std::exp(ranked.logprob)});
    }
    foresee_draw(candidates_, budget.sequences()[tip.sequence], tree.depth(tip.node));

    for (int rank = 0; rank < std::min<std::int64_t>(kRanks, std::ssize(candidates_)); ++rank) {
      const auto [token, probability] = candidates_[rank];
      const int kind =
          std::min(static_cast<int>(probability * kProbabilityClasses), kProbabilityClasses - 1);
      const bool seconded = tree.chance(tip.node, token) > 0;
      // Even a token that the network thinks unlikely is often right when it comes first.
      const float score = rank == 0 ? 0.2F + 0.8F * probability : probability;
      const int node = tree.add(tip.node, token, score, tip.trust->by_kind[seconded][rank][kind]);
      if (rank == 0) tree.report(node, kUsualChance, tip.trust->overall);
      guesses_.push_back(
          {.sequence = tip.sequence, .node = node, .trust = tip.trust, .context = tip.context + 1});
    }
  }

  std::unique_ptr<Network> network_;
  Network::Limits limits_;
  int vocabulary_;
  Clock clock_;
  CostModel costs_;  ///< Of the network's own passes.
  TenantMemory<NeuralTenant> tenants_;
  std::unordered_map<SequenceId, std::shared_ptr<NeuralTenant>> tenants_in_use_;
  bool untried_ = true;
  bool on_trial_ = true;
  double probing_seconds_ = 0;

  std::vector<Tip> tips_;
  std::vector<Tip> guesses_;
  std::vector<Network::Tip> asked_;
  std::vector<Candidate> candidates_;
  std::vector<float> reaches_;
};

}  // namespace

std::unique_ptr<Drafter> make_neural_drafter(std::unique_ptr<Network> network, int vocabulary,
                                             Clock clock) {
  return std::make_unique<NeuralDrafter>(std::move(network), vocabulary, std::move(clock));
}

}  // namespace paceline
