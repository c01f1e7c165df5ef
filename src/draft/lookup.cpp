#include "draft/lookup.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "draft/budget.h"
#include "draft/suffix_index.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// When a tenant's earlier outputs reach this many tokens, the older half is dropped.
constexpr std::size_t kHistoryTokens = 120'000;
constexpr int kMostChildren = 3;

/// How often a match of at least `length` goes on, until the calibration knows better.
struct LengthClass {
  int length;
  float chance;
};
constexpr std::array<LengthClass, 7> kLengthClasses = {
    {{20, 0.93F}, {10, 0.82F}, {6, 0.7F}, {4, 0.58F}, {3, 0.48F}, {2, 0.36F}, {1, 0.2F}}};

struct Tenant {
  SuffixIndex history;
  /// By whether the request samples, whether the match is its own, and the match's length.
  Calibration calibrations[2][2][kLengthClasses.size()];
};

/// A token that has followed the context, and the evidence for it.
struct Successor {
  TokenId token;
  float weight;
  int longest;
  bool own;
};

class Lookup final : public Drafter {
 public:
  void propose(Budget& budget) override {
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      if (budget.most_nodes(index) > 0) grow_tree(budget, index);
    }
  }

  void release(const SequenceView& sequence) override {
    states_.erase(sequence.id);
    SuffixIndex& history = tenants_.of(sequence.tenant)->history;
    // The prompt's last tokens come along, so that the start of an answer can be found too.
    const auto output = sequence.tokens.subspan(std::max(0, sequence.prompt_length - 4));
    history.append(output);
    history.append({&SuffixIndex::kBreak, 1});
    if (history.tokens().size() > kHistoryTokens) {
      SuffixIndex newer;
      newer.append(history.tokens().last(kHistoryTokens / 2));
      history = std::move(newer);
    }
  }

 private:
  struct State {
    SuffixIndex own;
    std::shared_ptr<Tenant> tenant;
  };

  /// Extends the likeliest leaf, again and again.
  void grow_tree(Budget& budget, int index) {
    const SequenceView& sequence = budget.sequences()[index];
    State& state = states_[sequence.id];
    if (!state.tenant) state.tenant = tenants_.of(sequence.tenant);
    state.own.append(sequence.tokens.subspan(state.own.tokens().size()));

    GuessTree& tree = budget.tree(index);
    leaves_.resize(tree.nodes().size() + 1);  // The root, and what a grammar has forced.
    std::iota(leaves_.begin(), leaves_.end(), GuessTree::kRoot);
    for (int grown = 0; grown < budget.most_nodes(index) && !leaves_.empty(); ++grown) {
      const auto best = std::ranges::max_element(leaves_, {}, [&](int n) { return tree.reach(n); });
      const int leaf = *best;
      // The root is always extended: even guesses that get no row keep the calibration current.
      if (leaf != GuessTree::kRoot && tree.reach(leaf) < budget.least_reach(index)) break;
      leaves_.erase(best);
      if (tree.depth(leaf) < sequence.max_depth) extend(tree, leaf, sequence, state);
    }
  }

  void extend(GuessTree& tree, int leaf, const SequenceView& sequence, const State& state) {
    const auto recent = sequence.tokens.last(
        std::min<std::size_t>(sequence.tokens.size(), SuffixIndex::kLongestMatch));
    context_.assign(recent.begin(), recent.end());
    context_.resize(recent.size() + tree.depth(leaf));
    for (int node = leaf; node != GuessTree::kRoot; node = tree.nodes()[node].parent) {
      context_[recent.size() + tree.depth(node) - 1] = tree.nodes()[node].token;
    }

    successors_.clear();
    const float total =
        count_successors(state.own, true) + count_successors(state.tenant->history, false);
    const auto children = std::min<std::ptrdiff_t>(kMostChildren, std::ssize(successors_));
    std::ranges::partial_sort(successors_, successors_.begin() + children, std::greater{},
                              &Successor::weight);

    const bool samples = sequence.filter.temperature > 0;
    for (const Successor& successor : std::span(successors_).first(children)) {
      const auto* const length_class = std::ranges::find_if(
          kLengthClasses, [&](const LengthClass& c) { return successor.longest >= c.length; });
      const float score = length_class->chance * successor.weight / total;
      Calibration& calibration =
          state.tenant->calibrations[samples][successor.own][length_class - kLengthClasses.data()];
      const auto known = std::ssize(tree.nodes());
      const int node = tree.add(leaf, successor.token, score, calibration);
      if (node == known) leaves_.push_back(node);
    }
  }

  /// Returns the weight that it added. Longer matches, and the sequence's own, weigh more.
  float count_successors(const SuffixIndex& text, bool own) {
    text.find(context_, matches_);
    float total = 0;
    for (const auto [position, length] : matches_) {
      const TokenId token = text.tokens()[position];
      auto found = std::ranges::find(successors_, token, &Successor::token);
      if (found == successors_.end()) found = successors_.insert(found, {token, 0, 0, own});
      const auto weight = static_cast<float>(length * length * (own ? 3 : 1));
      found->weight += weight;
      found->longest = std::max(found->longest, length);
      total += weight;
    }
    return total;
  }

  TenantMemory<Tenant> tenants_;
  std::unordered_map<SequenceId, State> states_;
  std::vector<int> leaves_;
  std::vector<TokenId> context_;
  std::vector<SuffixIndex::Match> matches_;
  std::vector<Successor> successors_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<Lookup>(); }

}  // namespace paceline
