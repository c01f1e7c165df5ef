#include "draft/budget.h"

#include <algorithm>
#include <tuple>

namespace paceline {
namespace {

/// Unless it is asked for, a sequence gets no more nodes than this.
constexpr int kMostNodes = 48;

/// What a row is charged beyond its measured cost, in tokens, because both estimates are noisy.
constexpr double kMargin = 0.05;

/// How far ahead to look for rows that are cheaper together than the next one alone.
constexpr int kRowsInView = 32;

/// If every step had guesses, their cost could not be told from a slower machine. So a plain one
/// comes now and then: as often as gives up this share of the time, but not more often than that.
constexpr double kRestingShare = 0.006;
constexpr double kLeastStepsBetweenRests = 8;

}  // namespace

void Budget::open(std::span<const SequenceView> sequences, const StepOutlook& outlook) {
  sequences_ = sequences;
  outlook_ = outlook;
  spent_ = 0;
  wants_rankings_ = false;
  rests_ = need_of_rest_ >= 1;
  trees_.resize(std::max(trees_.size(), sequences.size()));
  places_.resize(trees_.size());
  for (GuessTree& tree : trees_) tree.clear();

  const int count = static_cast<int>(sequences.size());
  decoding_.size = {.rows = count, .logit_rows = count};
  for (const SequenceView& sequence : sequences)
    decoding_.size.cached += std::ssize(sequence.tokens);
  decoding_.size.attended = decoding_.size.cached;
  planned_.size = outlook.planned;
  decoding_.extra_seconds.assign(1, 0);
  planned_.extra_seconds.assign(1, 0);
  plain_seconds_ = costs_.seconds(decoding_.size);

  double row_seconds = extra_seconds(planned_, 1);
  for (int rows = 2; rows <= std::min(kRowsInView, outlook.spare_rows); ++rows)
    row_seconds = std::min(row_seconds, extra_seconds(planned_, rows) / rows);
  least_reach_ = static_cast<float>(kMargin + row_seconds * count / plain_seconds_);
}

int Budget::most_nodes(int sequence) const {
  if (sequences_[sequence].max_depth == 0) return 0;
  // A row given to a guess would be taken from a waiting prompt, which is sure to need it.
  const int unasked = outlook_.prompts_waiting || rests_ ? 0 : kMostNodes;
  return std::clamp(sequences_[sequence].fixed_nodes.value_or(unasked), 0,
                    std::max(0, outlook_.spare_rows));
}

bool Budget::has_room_below(int sequence, int node, float chance) const {
  const GuessTree& tree = trees_[sequence];
  const float reach = tree.reach(node);
  if (tree.depth(node) >= sequences_[sequence].max_depth) return false;
  if (reach * chance < least_reach(sequence)) return false;
  const auto as_good = std::ranges::count_if(
      tree.nodes(), [&](const GuessTree::Node& other) { return other.reach >= reach; });
  return as_good < most_nodes(sequence);
}

double Budget::extra_seconds(Pass& pass, int guesses) {
  if (&pass == &decoding_ && pass.size == planned_.size) return extra_seconds(planned_, guesses);
  for (auto rows = static_cast<int>(pass.extra_seconds.size()); rows <= guesses; ++rows) {
    PassSize grown = pass.size;
    grown.rows += rows;
    grown.logit_rows += rows;
    grown.attended += rows * decoding_.size.attended / std::max(1, decoding_.size.rows);
    pass.extra_seconds.push_back(
        std::max(pass.extra_seconds.back(), costs_.hoped_extra_seconds(pass.size, grown)));
  }
  return pass.extra_seconds[guesses];
}

double Budget::tokens_per_second(std::span<const float> more_reach, double more_seconds) {
  reaches_.assign(more_reach.begin(), more_reach.end());
  for (const GuessTree& tree : std::span(trees_).first(sequences_.size())) {
    for (const GuessTree::Node& node : tree.nodes()) reaches_.push_back(node.reach);
  }
  std::erase_if(reaches_, [](float reach) { return reach <= kMargin; });
  std::ranges::sort(reaches_, std::greater{});

  const double seconds = spent_ + more_seconds + plain_seconds_;
  double tokens = decoding_.size.rows;
  double best = tokens / seconds;
  for (int i = 0; i < std::min<std::int64_t>(std::ssize(reaches_), outlook_.spare_rows); ++i) {
    tokens += reaches_[i] - kMargin;
    best = std::max(best, tokens / (seconds + extra_seconds(decoding_, i + 1)));
  }
  return best;
}

/// Lists the guesses that there are rows for. Sequences with a fixed size come first. A parent
/// always ranks above its children.
void Budget::rank_offers() {
  offers_.clear();
  for (int sequence = 0; sequence < std::ssize(sequences_); ++sequence) {
    const auto nodes = trees_[sequence].nodes();
    places_[sequence].resize(nodes.size());
    for (int node = 0; node < std::ssize(nodes); ++node) {
      if (sequences_[sequence].fixed_nodes || nodes[node].reach > kMargin)
        offers_.push_back({nodes[node].reach, sequence, node});
    }
  }
  std::ranges::sort(offers_, {}, [&](const Offer& offer) {
    return std::tuple(!sequences_[offer.sequence].fixed_nodes, -offer.reach, offer.sequence,
                      offer.node);
  });
  counts_.assign(sequences_.size(), 0);
  int kept = 0;
  for (const Offer& offer : offers_) {
    if (kept < outlook_.spare_rows && counts_[offer.sequence]++ < most_nodes(offer.sequence))
      offers_[kept++] = offer;
  }
  offers_.resize(kept);
}

/// A dear row may open the way to cheap ones, so every count is weighed.
int Budget::count_worthy_offers(double tokens_per_second) {
  int best = 0;
  double best_profit = 0;
  double tokens = 0;
  for (int count = 1; count <= std::ssize(offers_); ++count) {
    const Offer& offer = offers_[count - 1];
    tokens += offer.reach - kMargin;
    const double profit = tokens - tokens_per_second * extra_seconds(planned_, count);
    if (profit < best_profit && !sequences_[offer.sequence].fixed_nodes) continue;
    best = count;
    best_profit = profit;
  }
  return best;
}

void Budget::close(std::span<std::vector<DraftNode>> chosen) {
  rank_offers();
  const double rate = tokens_per_second();
  const int count = count_worthy_offers(rate);
  const double saved = 1 - decoding_.size.rows / plain_seconds_ / rate;
  need_of_rest_ += 1 / std::max(kLeastStepsBetweenRests, saved / kRestingShare);
  if (rests_ || count == 0) need_of_rest_ = 0;

  for (std::vector<DraftNode>& nodes : chosen) nodes.clear();
  for (const Offer& offer : std::span(offers_).first(count)) {
    std::vector<DraftNode>& nodes = chosen[offer.sequence];
    const GuessTree::Node& node = trees_[offer.sequence].nodes()[offer.node];
    std::vector<int>& places = places_[offer.sequence];
    places[offer.node] = static_cast<int>(nodes.size());
    nodes.push_back({node.token, node.parent == GuessTree::kRoot ? -1 : places[node.parent]});
  }
}

}  // namespace paceline
