#include "draft/lookup.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "draft/budget.h"
#include "draft/recycled_tokens.h"
#include "draft/suffix_index.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// When a tenant's earlier outputs reach this many tokens, the older half is dropped.
constexpr std::size_t kHistoryTokens = 120'000;
constexpr int kMostChildren = 3;
/// This much of a prompt's end is put before an answer, so that the answer's start can be found.
constexpr int kLeadTokens = 4;
constexpr int kRecycledRanks = 4;
/// Recycled guesses are seldom likelier than this. When rows cost more, nothing is recycled.
constexpr float kBestRecycledReach = 0.3F;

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
  RecycledTokens recycled;
  /// By whether the request samples, the pair was known, and a match agrees; and by rank.
  Calibration recycled_calibrations[2][2][2][kRecycledRanks];
};

/// A token that has followed the context, and the evidence for it.
struct Successor {
  TokenId token;
  float weight;
  int longest;
  bool own;
};

class LookupDrafter final : public Drafter {
 public:
  void propose(Budget& budget) override {
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      if (budget.most_nodes(index) == 0) continue;
      leaves_.resize(budget.tree(index).nodes().size() + 1);  // The root, and what is forced.
      std::iota(leaves_.begin(), leaves_.end(), GuessTree::kRoot);
      grow_tree(budget, index);
    }
  }

  void extend(Budget& budget, int index) override {
    const auto nodes = budget.tree(index).nodes();
    leaves_.clear();
    for (int node = 0; node < std::ssize(nodes); ++node) {
      if (nodes[node].is_leaf) leaves_.push_back(node);
    }
    grow_tree(budget, index);
  }

  void overhear(const SequenceView& sequence, TokenId previous, TokenId last,
                std::span<const RankedToken> best) override {
    if (const auto state = states_.find(sequence.id); state != states_.end())
      state->second.tenant->recycled.learn(previous, last, best);
  }

  void release(const SequenceView& sequence) override {
    states_.erase(sequence.id);
    SuffixIndex& history = tenants_.of(sequence.tenant)->history;
    history.append(lead_of(sequence));
    history.append(sequence.tokens.subspan(sequence.prompt_length));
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
    std::size_t own_from = 0;  ///< Earlier tokens are in the shared index of its prompt.
    SuffixIndex opening;       ///< Leads from its prompt's end into its prediction.
    std::shared_ptr<Tenant> tenant;
  };

  static std::span<const TokenId> lead_of(const SequenceView& sequence) {
    return sequence.tokens.first(sequence.prompt_length)
        .last(std::min(sequence.prompt_length, kLeadTokens));
  }

  const State& follow(const SequenceView& sequence) {
    State& state = states_[sequence.id];
    if (!state.tenant) {
      state.tenant = tenants_.of(sequence.tenant);
      if (sequence.shared_prompt)
        state.own_from = sequence.prompt_length - lead_of(sequence).size();
      if (sequence.prediction) {
        const std::span<const TokenId> predicted = sequence.prediction->tokens();
        state.opening.append(lead_of(sequence));
        state.opening.append(predicted.first(std::min<std::size_t>(predicted.size(), kLeadTokens)));
      }
    }
    state.own.append(sequence.tokens.subspan(state.own_from + state.own.tokens().size()));
    return state;
  }

  /// Extends the likeliest of `leaves_`, again and again.
  void grow_tree(Budget& budget, int index) {
    const SequenceView& sequence = budget.sequences()[index];
    const State& state = follow(sequence);
    const bool recycles = budget.least_reach(index) < kBestRecycledReach;
    if (recycles) budget.ask_for_rankings();

    GuessTree& tree = budget.tree(index);
    for (int grown = 0; grown < budget.most_nodes(index) && !leaves_.empty(); ++grown) {
      const auto best = std::ranges::max_element(leaves_, {}, [&](int n) { return tree.reach(n); });
      const int leaf = *best;
      leaves_.erase(best);
      if (tree.depth(leaf) >= sequence.max_depth) continue;
      // The root is always extended: even guesses that get no row keep the calibration current.
      if (leaf != GuessTree::kRoot && !budget.has_room_below(index, leaf)) break;

      const int known = static_cast<int>(tree.nodes().size());
      read_context(tree, leaf, sequence);
      add_matches(tree, leaf, sequence, state);
      if (recycles) add_recycled(tree, leaf, sequence, *state.tenant);
      for (int node = known; node < std::ssize(tree.nodes()); ++node) leaves_.push_back(node);
    }
  }

  void read_context(const GuessTree& tree, int leaf, const SequenceView& sequence) {
    const auto recent = sequence.tokens.last(
        std::min<std::size_t>(sequence.tokens.size(), SuffixIndex::kLongestMatch));
    context_.assign(recent.begin(), recent.end());
    context_.resize(recent.size() + tree.depth(leaf));
    for (int node = leaf; node != GuessTree::kRoot; node = tree.nodes()[node].parent) {
      context_[recent.size() + tree.depth(node) - 1] = tree.nodes()[node].token;
    }
  }

  void add_matches(GuessTree& tree, int leaf, const SequenceView& sequence, const State& state) {
    successors_.clear();
    float total = count_successors(state.own, true);
    for (const SuffixIndex* text : {sequence.shared_prompt, &state.opening, sequence.prediction}) {
      if (text != nullptr) total += count_successors(*text, true);
    }
    total += count_successors(state.tenant->history, false);
    const auto children = std::min<std::ptrdiff_t>(kMostChildren, std::ssize(successors_));
    std::ranges::partial_sort(successors_, successors_.begin() + children, std::greater{},
                              &Successor::weight);

    const bool samples = sequence.samples();
    for (const Successor& successor : std::span(successors_).first(children)) {
      const auto* const length_class = std::ranges::find_if(
          kLengthClasses, [&](const LengthClass& c) { return successor.longest >= c.length; });
      const float score = length_class->chance * successor.weight / total;
      Calibration& calibration =
          state.tenant->calibrations[samples][successor.own][length_class - kLengthClasses.data()];
      tree.add(leaf, successor.token, score, calibration);
    }
  }

  /// The recycled tokens share the chance that the matches have left over.
  void add_recycled(GuessTree& tree, int leaf, const SequenceView& sequence, Tenant& tenant) {
    if (context_.size() < 2) return;
    const bool pair = tenant.recycled.recall(context_.rbegin()[1], context_.back(), candidates_);
    foresee_draw(candidates_, sequence, tree.depth(leaf));
    const float open = 1 - tree.covered(leaf);
    const auto ranks = std::min<std::int64_t>(kRecycledRanks, std::ssize(candidates_));
    for (int rank = 0; rank < ranks; ++rank) {
      const auto [token, probability] = candidates_[rank];
      const float matched = tree.chance(leaf, token);
      tree.add(leaf, token, matched + open * probability,
               tenant.recycled_calibrations[sequence.samples()][pair][matched > 0][rank]);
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
  std::vector<Candidate> candidates_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace paceline
