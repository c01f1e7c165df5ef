#include "draft/network_passes.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace paceline {
namespace {

/// From how many tokens a tip's children are chosen when noise has a say.
constexpr int kSampledRanks = 32;
/// Hotter than this, even a sound network may be nearly always wrong.
constexpr float kHottestFairTrial = 1.5F;
/// However cheap a row is, a chain ends where it is less likely than this to hold.
constexpr double kLeastChainChance = 0.15;

/// The last `rows` of `context` tokens.
PassSize size_of_rows(int rows, std::int64_t context, int logit_rows) {
  return {rows, logit_rows, rows * (2 * context - rows) / 2, context};
}

}  // namespace

NetworkPasses::NetworkPasses(Network& network, int vocabulary, const Clock& clock,
                             Drafter* continuer, Trial& trial)
    : network_(network),
      limits_(network.limits()),
      vocabulary_(vocabulary),
      clock_(clock),
      continuer_(continuer),
      trial_(trial) {
  // A few passes now, so that the first decisions rest on the network's real speed. The first is
  // slowed by memory that has never been touched.
  rehearse(kBlockTokens, false);
  for (const int length : {2, 2, kBlockTokens, 2}) rehearse(length, true);
}

void NetworkPasses::rehearse(int length, bool is_timed) {
  const std::vector<TokenId> tokens(length);
  constexpr BlockId kBlocks[] = {0};
  const SequenceView sequence{.tokens = tokens, .blocks = kBlocks, .computed = length - 1};
  const GuessTree tree;
  if (const std::optional<int> rows = network_.follow(sequence)) {
    const Network::Tip tips[] = {{&sequence, &tree, GuessTree::kRoot}};
    const double start = clock_();
    network_.expand(tips, Opinions::kRanks,
                    [](int /*tip*/, std::span<const RankedToken> /*best*/) {});
    if (is_timed) costs_.observe(size_of_rows(*rows, length, 1), clock_() - start);
  }
  network_.release(sequence.id);
}

double NetworkPasses::pass_seconds(const Tip& root) const {
  return costs_.seconds(size_of_rows(1 + root.backlog, std::ssize(root.view->tokens), 1));
}

double NetworkPasses::backlog_seconds(const Tip& root) const {
  return pass_seconds(root) - costs_.seconds(size_of_rows(1, std::ssize(root.view->tokens), 1));
}

double NetworkPasses::token_seconds(const Tip& root) const {
  const std::int64_t context = std::ssize(root.view->tokens) + kBlockTokens;
  return (costs_.seconds(size_of_rows(kBlockTokens, context, 0)) -
          costs_.seconds(size_of_rows(1, context, 0))) /
         kBlockTokens;
}

double NetworkPasses::catch_up(const Tip& root, int rows) {
  const double start = clock_();
  network_.catch_up(*root.view, rows);
  const double seconds = clock_() - start;
  const std::int64_t context = std::ssize(root.view->tokens) - 1 - root.backlog + rows;
  costs_.observe(size_of_rows(rows, context, 0), seconds);
  return seconds;
}

double NetworkPasses::foresee(Budget& budget, std::span<const Tip> roots) {
  lay_chains(budget, roots);
  return rate_after_pass(budget);
}

double NetworkPasses::grow(Budget& budget, std::span<const Tip> roots) {
  lay_chains(budget, roots);
  const double backlogs = run_pass(budget);
  for (choose_tips(budget); keep_worthy_tips(budget); choose_tips(budget)) run_pass(budget);
  return backlogs;
}

/// Whether a child of the tip could get a row.
bool NetworkPasses::is_promising(Budget& budget, const Tip& tip) const {
  const float chance = std::max(tip.opinions->first_chance(), Opinions::kUsualChance);
  return budget.tree(tip.sequence).depth(tip.node) < limits_.depth &&
         budget.has_room_below(tip.sequence, tip.node, chance);
}

/// Makes the tips: each start, and below it the likeliest guesses that other drafters have made. If
/// those hold, the network gets as far in one pass as it would in several.
void NetworkPasses::lay_chains(Budget& budget, std::span<const Tip> starts) {
  const auto count = static_cast<int>(starts.size());
  const double dearness =
      costs_.seconds({2 * count, 2 * count}) / costs_.seconds({count, count}) - 1;
  const int longest = std::min(limits_.chain, limits_.tips / std::max(count, 1));
  tips_.clear();
  for (Tip tip : starts) {
    tips_.push_back(tip);
    const GuessTree& tree = budget.tree(tip.sequence);
    const double least = tree.reach(tip.node) * std::max(dearness, kLeastChainChance);
    tip.backlog = 0;
    for (int length = 1; length < longest; ++length) {
      const std::optional<int> child = tree.likeliest_child(tip.node);
      if (!child || tree.reach(*child) < least) break;
      tip.node = *child;
      if (!is_promising(budget, tip)) break;
      tips_.push_back(tip);
    }
  }
}

/// The next pass starts from the best children of the last one's tips.
void NetworkPasses::choose_tips(Budget& budget) {
  children_.clear();
  for (std::size_t i = 0; i < expanded_.size(); ++i) {
    Tip child = expanded_[i];
    child.backlog = 0;
    const bool is_chained = i + 1 < expanded_.size() && expanded_[i + 1].sequence == child.sequence;
    const auto nodes = budget.tree(child.sequence).nodes();
    for (child.node = expanded_[i].node + 1; child.node < std::ssize(nodes); ++child.node) {
      if (nodes[child.node].parent != expanded_[i].node) continue;
      if (is_chained && expanded_[i + 1].node == child.node) continue;
      if (is_promising(budget, child)) children_.push_back(child);
    }
  }
  std::ranges::sort(children_, {}, [&](const Tip& tip) {
    return std::tuple(-budget.tree(tip.sequence).reach(tip.node), tip.sequence, tip.node);
  });
  starts_.clear();
  for (const Tip& child : children_) {
    if (std::ssize(starts_) == limits_.tips) break;
    if (std::ranges::count(starts_, child.sequence, &Tip::sequence) < limits_.width)
      starts_.push_back(child);
  }
  std::ranges::stable_sort(starts_, {}, &Tip::sequence);
  lay_chains(budget, starts_);
}

/// Whether the next pass only recalls what the roots' has computed.
bool NetworkPasses::is_free() const {
  return limits_.drafts_blocks && !tips_.empty() && tips_.front().node != GuessTree::kRoot;
}

PassSize NetworkPasses::pass_size(bool with_backlogs) const {
  PassSize size{.logit_rows = static_cast<int>(tips_.size())};
  int sequence = -1;
  for (const Tip& tip : tips_) {
    const PassSize own =
        size_of_rows(1 + (with_backlogs ? tip.backlog : 0), std::ssize(tip.view->tokens), 1);
    size.rows += own.rows;
    size.attended += own.attended;
    if (std::exchange(sequence, tip.sequence) != tip.sequence) size.cached += own.cached;
  }
  return size;
}

double NetworkPasses::rate_after_pass(Budget& budget) {
  reaches_.clear();
  for (const Tip& tip : tips_) {
    const GuessTree& tree = budget.tree(tip.sequence);
    // There is nothing to add where another drafter is already sure.
    const float open =
        tree.reach(tip.node) * (1 - tree.covered(tip.node, budget.least_reach(tip.sequence)));
    reaches_.push_back(open * tip.opinions->first_chance());
    reaches_.push_back(open * tip.opinions->second_chance());
  }
  return budget.tokens_per_second(reaches_, is_free() ? 0 : costs_.seconds(pass_size(false)));
}

/// Unless the pass pays, keeps only the tips of sequences with a fixed size. Returns whether any
/// are left.
bool NetworkPasses::keep_worthy_tips(Budget& budget) {
  if (!tips_.empty() && rate_after_pass(budget) <= budget.tokens_per_second())
    std::erase_if(tips_, [](const Tip& tip) { return !tip.view->fixed_nodes; });
  return !tips_.empty();
}

/// Returns the time that backlogs took, which is not this step's to earn.
double NetworkPasses::run_pass(Budget& budget) {
  asked_.clear();
  int ranks = Opinions::kRanks;
  for (const Tip& tip : tips_) {
    asked_.push_back({tip.view, &budget.tree(tip.sequence), tip.node});
    if (tip.view->samples()) ranks = kSampledRanks;
  }
  expanded_.clear();
  const double start = clock_();
  network_.expand(asked_, ranks, [&](int tip, std::span<const RankedToken> best) {
    merge(budget, tips_[tip], best);
  });
  for (std::size_t i = 0; continuer_ != nullptr && i < expanded_.size(); ++i) {
    if (i == 0 || expanded_[i].sequence != expanded_[i - 1].sequence)
      continuer_->extend(budget, expanded_[i].sequence);
  }
  const double seconds = clock_() - start;
  const PassSize whole = pass_size(true);
  const double own = seconds * costs_.seconds(pass_size(false)) / costs_.seconds(whole);
  budget.spend(own);
  if (expanded_.size() == tips_.size() && !is_free()) costs_.observe(whole, seconds);
  return seconds - own;
}

void NetworkPasses::merge(Budget& budget, const Tip& tip, std::span<const RankedToken> best) {
  GuessTree& tree = budget.tree(tip.sequence);
  candidates_.clear();
  for (const RankedToken& ranked : best) {
    if (ranked.token < vocabulary_ && std::isfinite(ranked.logprob))
      candidates_.push_back({ranked.token, std::exp(ranked.logprob)});
  }
  foresee_draw(candidates_, *tip.view, tree.depth(tip.node));
  if (tip.view->filter.temperature <= kHottestFairTrial)
    trial_.witness(tree, tip.node,
                   candidates_.empty() ? GuessTree::kNoGuess : candidates_[0].token);
  tip.opinions->merge(tree, tip.node, candidates_, budget.least_reach(tip.sequence));
  expanded_.push_back(tip);
}

}  // namespace paceline
