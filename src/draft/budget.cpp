#include "draft/budget.h"

#include <algorithm>
#include <tuple>

namespace paceline {
namespace {

/// Unless it is asked for, a sequence gets no more nodes than this.
constexpr int kMostNodes = 48;

/// What a row is charged beyond its measured cost, in tokens, because both estimates are noisy.
constexpr double kMargin = 0.05;

}  // namespace

void Budget::open(std::span<const SequenceView> sequences, const StepOutlook& outlook) {
  sequences_ = sequences;
  outlook_ = outlook;
  spent_ = 0;
  wants_rankings_ = false;
  trees_.resize(std::max(trees_.size(), sequences.size()));
  places_.resize(trees_.size());
  for (GuessTree& tree : trees_) tree.clear();

  const int count = static_cast<int>(sequences.size());
  decoding_ = {.rows = count, .logit_rows = count};
  for (const SequenceView& sequence : sequences) decoding_.cached += std::ssize(sequence.tokens);
  decoding_.attended = decoding_.cached;
  const double row_seconds = seconds_with(outlook.planned, 1) - costs_.seconds(outlook.planned);
  least_reach_ = static_cast<float>(kMargin + row_seconds * count / plain_seconds());
}

int Budget::most_nodes(int sequence) const {
  if (sequences_[sequence].max_depth == 0) return 0;
  // A row given to a guess would be taken from a waiting prompt, which is sure to need it.
  const int unasked = outlook_.prompts_waiting ? 0 : kMostNodes;
  return std::clamp(sequences_[sequence].fixed_nodes.value_or(unasked), 0,
                    std::max(0, outlook_.spare_rows));
}

double Budget::seconds_with(PassSize size, int guesses) const {
  size.rows += guesses;
  size.logit_rows += guesses;
  size.attended += guesses * decoding_.attended / std::max(1, decoding_.rows);
  return costs_.seconds(size);
}

double Budget::tokens_per_second(std::span<const float> more_reach, double more_seconds) {
  reaches_.assign(more_reach.begin(), more_reach.end());
  for (const GuessTree& tree : std::span(trees_).first(sequences_.size())) {
    for (const GuessTree::Node& node : tree.nodes()) reaches_.push_back(node.reach);
  }
  std::ranges::sort(reaches_, std::greater{});

  const double drafting = spent_ + more_seconds;
  double tokens = decoding_.rows;
  double best = tokens / (drafting + plain_seconds());
  for (int i = 0; i < std::min<std::int64_t>(std::ssize(reaches_), outlook_.spare_rows); ++i) {
    tokens += reaches_[i] - kMargin;
    const double rate = tokens / (drafting + seconds_with(decoding_, i + 1));
    if (rate < best) break;
    best = rate;
  }
  return best;
}

/// Sequences with a fixed size come first. A parent always ranks above its children.
void Budget::rank_offers() {
  offers_.clear();
  for (int sequence = 0; sequence < std::ssize(sequences_); ++sequence) {
    const auto nodes = trees_[sequence].nodes();
    places_[sequence].resize(nodes.size());
    for (int node = 0; node < std::ssize(nodes); ++node) {
      offers_.push_back({nodes[node].reach, sequence, node});
    }
  }
  std::ranges::sort(offers_, {}, [&](const Offer& offer) {
    return std::tuple(!sequences_[offer.sequence].fixed_nodes, -offer.reach, offer.sequence,
                      offer.node);
  });
}

void Budget::close(std::span<std::vector<DraftNode>> chosen) {
  const double rate = tokens_per_second();
  rank_offers();
  for (std::vector<DraftNode>& nodes : chosen) nodes.clear();

  int taken = 0;
  for (const Offer& offer : offers_) {
    if (taken >= outlook_.spare_rows) break;
    std::vector<DraftNode>& nodes = chosen[offer.sequence];
    if (std::ssize(nodes) >= most_nodes(offer.sequence)) continue;
    const double seconds =
        seconds_with(outlook_.planned, taken + 1) - seconds_with(outlook_.planned, taken);
    if (!sequences_[offer.sequence].fixed_nodes && offer.reach < kMargin + rate * seconds) break;

    const GuessTree::Node& node = trees_[offer.sequence].nodes()[offer.node];
    std::vector<int>& places = places_[offer.sequence];
    places[offer.node] = static_cast<int>(nodes.size());
    nodes.push_back({node.token, node.parent == GuessTree::kRoot ? -1 : places[node.parent]});
    ++taken;
  }
}

}  // namespace paceline
