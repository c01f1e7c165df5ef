#include "draft/neural.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "draft/network_passes.h"
#include "draft/payback.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// The share of the target's time that a network which does not pay may lose in trying again.
constexpr double kProbingShare = 0.005;
/// How many of the target's steps a network may lose before it has shown anything.
constexpr double kTrialSteps = 3;
/// A probe that has to catch up first waits until it can afford so many passes after that.
constexpr int kPassesOfAProbe = 4;
/// How long a step may spend on catching up, in steps of the target.
constexpr double kCatchUpSteps = 2;
/// If a pass would save a smaller share of a step, catching up is slower: that may be an error.
constexpr double kClearSaving = 0.2;
/// So many tokens, which one step may well gain, are read with the next pass in any case.
constexpr int kShortBacklog = 8;

struct NeuralTenant {
  Opinions greedy;
  Opinions sampled;
  AnswerLengths answers;
};

class NeuralDrafter final : public Drafter {
 public:
  NeuralDrafter(std::unique_ptr<Network> network, NeuralSetting setting)
      : network_(std::move(network)),
        setting_(std::move(setting)),
        passes_(*network_, setting_.vocabulary, setting_.clock, setting_.continuer, trial_) {}

  void propose(Budget& budget) override {
    if (trial_.has_just_failed()) tell_of_failure();
    open_roots(budget);
    if (roots_.empty()) return;
    purse_ +=
        (std::exchange(untried_, false) ? kTrialSteps : kProbingShare) * budget.plain_seconds();
    const double without = budget.tokens_per_second();
    const double foreseen = passes_.foresee(budget, roots_);
    payback_.foresee(without, foreseen);

    choose_served(budget, trial_.is_passed() ? 1 - without / foreseen : 0);
    const bool serves_all = served_.size() == roots_.size();
    // The first sequence is served as if the others were too, since it shows whether they should
    // be.
    if (!serves_all && !served_.empty() && served_.front().opinions->is_known() &&
        passes_.foresee(budget, served_) <= without)
      std::erase_if(served_, [](const Tip& root) { return !root.view->fixed_nodes; });
    if (served_.empty()) return probe(budget, without);
    purse_ = std::min(purse_, 0.0);
    passes_.grow(budget, served_);
    if (serves_all && foreseen > without)
      payback_.compare(without, foreseen, budget.tokens_per_second());
  }

  void release(const SequenceView& sequence) override {
    if (const auto tenant = tenants_in_use_.extract(sequence.id))
      tenant.mapped()->answers.record(sequence);
    if (trial_.is_glimpsing(sequence.id)) end_glimpse();
    network_->release(sequence.id);
  }

 private:
  using Tip = NetworkPasses::Tip;

  /// Lists the sequences that the network could serve, with the least backlog first.
  void open_roots(Budget& budget) {
    roots_.clear();
    const int most = network_->limits().tips;
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      if (budget.most_nodes(index) == 0 || std::ssize(roots_) == most) continue;
      const SequenceView& sequence = budget.sequences()[index];
      // The first token waits for no network.
      if (!sequence.fixed_nodes && std::ssize(sequence.tokens) == sequence.prompt_length) continue;
      const std::optional<int> rows = network_->follow(sequence);
      if (!rows) continue;
      std::shared_ptr<NeuralTenant>& tenant = tenants_in_use_[sequence.id];
      if (!tenant) tenant = tenants_.of(sequence.tenant);
      roots_.push_back({.sequence = index,
                        .view = &sequence,
                        .opinions = sequence.samples() ? &tenant->sampled : &tenant->greedy,
                        .backlog = *rows - 1});
    }
    std::ranges::stable_sort(roots_, {}, &Tip::backlog);
  }

  /// Whether the rest of its answer is expected to save more than its backlog costs.
  bool repays(const Tip& root) const {
    if (root.backlog == 0) return true;
    const double left = tenants_in_use_.at(root.view->id)->answers.tokens_left(*root.view);
    return left * (payback_.seconds_per_token() - passes_.token_seconds(root)) >
           passes_.backlog_seconds(root);
  }

  /// Chooses the roots that this step could serve, if a pass over all would save so much. A long
  /// backlog is worked off a part at a time, so that no stream stalls, and an answer that ends
  /// early has wasted little.
  void choose_served(Budget& budget, double share_saved) {
    served_.clear();
    double allowance =
        kCatchUpSteps * budget.plain_seconds() * std::min(share_saved / kClearSaving, 1.0);
    for (const Tip& root : roots_) {
      if (root.view->fixed_nodes) {
        served_.push_back(root);
        continue;
      }
      if (share_saved <= 0 || !repays(root)) continue;
      // Until it is known how well the network does, only one long backlog is risked.
      if (!root.opinions->is_known() && &root != roots_.data() &&
          root.backlog > Trial::kLongestGlimpse)
        continue;
      const double seconds = root.backlog <= kShortBacklog ? 0 : passes_.backlog_seconds(root);
      if (seconds <= allowance) {
        served_.push_back(root);
      } else if (allowance > 0) {
        const auto affordable = static_cast<int>(root.backlog * allowance / seconds);
        passes_.catch_up(root, std::min(std::max(affordable, kBlockTokens), root.backlog));
      }
      allowance = std::max(allowance - seconds, 0.0);
    }
  }

  /// Serves one sequence, as far as the purse can bear the loss, to see how well the network does.
  void probe(Budget& budget, double rate_without) {
    std::optional<Tip> root = roots_.front();
    if (budget.least_reach(root->sequence) >= 1) return;  // Not even a sure guess would get a row.
    if (trial_.is_passed()) {
      end_glimpse();
    } else if (root->backlog > Trial::kLongestGlimpse && passes_.pass_seconds(*root) > purse_ / 2) {
      root = glimpse();
    }
    if (!root || !can_afford(*root)) return;
    const double plain = budget.plain_seconds();
    const double backlog_seconds = passes_.backlog_seconds(*root);
    if (root->backlog > Trial::kLongestGlimpse && backlog_seconds > kCatchUpSteps * plain) {
      const auto rows = static_cast<int>(root->backlog * kCatchUpSteps * plain / backlog_seconds);
      purse_ -= passes_.catch_up(*root, std::max(rows, kBlockTokens));
      return;
    }

    const double spent_before = budget.spent();
    purse_ -= passes_.grow(budget, {&*root, 1});
    // Its guesses earn some of their time back, or all of it.
    const double spent = budget.spent() - spent_before;
    const double lost = (plain + budget.spent()) * (1 - budget.tokens_per_second() / rate_without);
    purse_ -= trial_.is_passed() ? std::clamp(lost, spent / 10, spent) : spent;
  }

  bool can_afford(Tip root) const {
    const double first = passes_.pass_seconds(root);
    if (std::exchange(root.backlog, 0) <= kShortBacklog)
      return first <= purse_ || trial_.is_hopeful();
    if (trial_.record().tries() == 0) return first <= purse_;
    return first + (kPassesOfAProbe - 1) * passes_.pass_seconds(root) <= purse_;
  }

  /// A root with only the end of its text. What that shows is kept apart, since the network would
  /// do better on the whole.
  std::optional<Tip> glimpse() {
    const auto glimpsed = std::ranges::find_if(
        roots_, [&](const Tip& root) { return trial_.is_glimpsing(root.view->id); });
    Tip root = glimpsed == roots_.end() ? roots_.front() : *glimpsed;
    const SequenceView& sequence = *root.view;
    const auto follow = [&] {
      root.view = &trial_.glimpse_of(sequence);
      return network_->follow(*root.view);
    };
    std::optional<int> rows = glimpsed == roots_.end() ? std::nullopt : follow();
    if (!rows || *rows > Trial::kLongestGlimpse) {
      end_glimpse();
      trial_.glimpse_at(sequence);
      rows = follow();
    }
    if (!rows) return std::nullopt;
    root.backlog = *rows - 1;
    root.opinions = &glimpsed_opinions_;
    return root;
  }

  void end_glimpse() {
    trial_.end_glimpse();
    network_->release(Trial::kGlimpseId);
  }

  void tell_of_failure() {
    purse_ = std::min(purse_, 0.0);
    if (!setting_.log) return;
    const auto [name, likely_cause] = network_->diagnosis();
    setting_.log(fmt::format("warning: {} has guessed {} of {} tokens right; most likely {}", name,
                             trial_.record().hits(), trial_.record().tries(), likely_cause));
  }

  std::unique_ptr<Network> network_;
  NeuralSetting setting_;
  Trial trial_;
  NetworkPasses passes_;
  Payback payback_;
  Opinions glimpsed_opinions_;
  TenantMemory<NeuralTenant> tenants_;
  std::unordered_map<SequenceId, std::shared_ptr<NeuralTenant>> tenants_in_use_;
  bool untried_ = true;
  double purse_ = 0;  ///< The seconds that it may lose on probes.

  std::vector<Tip> roots_;
  std::vector<Tip> served_;
};

}  // namespace

std::unique_ptr<Drafter> make_neural_drafter(std::unique_ptr<Network> network,
                                             NeuralSetting setting) {
  return std::make_unique<NeuralDrafter>(std::move(network), std::move(setting));
}

}  // namespace paceline
