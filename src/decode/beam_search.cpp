#include "decode/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

namespace paceline {
namespace {

void insert_by_score(std::vector<Hypothesis>& best, Hypothesis hypothesis) {
  const auto place =
      std::ranges::upper_bound(best, hypothesis.score, std::greater(), &Hypothesis::score);
  best.insert(place, std::move(hypothesis));
}

}  // namespace

BeamSearch::BeamSearch(const Rules& rules, Sequence prompt)
    : rules_(&rules), finished_(rules.params.num_beam_groups), spares_(finished_.size()) {
  beams_.push_back({.sequence = std::move(prompt)});
}

void BeamSearch::ask(int beam, int logit_row, std::vector<Draw>& draws) {
  const SamplingParams& params = rules_->params;
  // Enough to fill a group after those that end, and those that earlier groups push down.
  const auto endings = static_cast<int>(rules_->eos_tokens.size() + params.stop_token_ids.size());
  Draw draw = beams_[beam].sequence.next_draw(logit_row);
  draw.kind = Draw::Kind::rank;
  draw.want_logprobs = true;
  draw.top_count = std::min(params.num_beams + std::max(endings, group_size()), kMaxTopTokens);
  draws.push_back(draw);
  if (params.logprobs.value_or(0) == 0) return;
  draws.push_back({.kind = Draw::Kind::score,
                   .logit_row = logit_row,
                   .want_logprobs = true,
                   .top_count = *params.logprobs});
}

void BeamSearch::hear(int beam, std::span<const Pick> picks) {
  beams_[beam].children.assign(picks[0].top.begin(), picks[0].top.end());
  if (picks.size() > 1) beams_[beam].top.assign(picks[1].top.begin(), picks[1].top.end());
  beams_[beam].heard = true;
}

bool BeamSearch::all_heard() const { return std::ranges::all_of(beams_, &Beam::heard); }

void BeamSearch::select() {
  ++length_;
  next_.clear();
  taken_.clear();
  for (int group = 0; group < rules_->params.num_beam_groups; ++group) select_group(group);
  hand_down_sequences();
  beams_.swap(next_);
}

// A whole copy for each candidate would make the search quadratic. So an old sequence is brought up
// to date instead: the parent's own parent's if it is there, which lacks one token.
Sequence BeamSearch::copy_of(Beam& parent, int group) {
  std::vector<Sequence>& spares = spares_[group];
  if (!parent.spare && spares.empty()) return parent.sequence;
  Sequence copy = std::move(parent.spare ? *parent.spare : spares.back());
  if (parent.spare) {
    parent.spare.reset();
  } else {
    spares.pop_back();
  }
  copy.become(parent.sequence);
  return copy;
}

void BeamSearch::hand_down_sequences() {
  for (int index = 0; index < std::ssize(beams_); ++index) {
    Beam& old = beams_[index];
    if (old.spare) spares_[old.group].push_back(std::move(*old.spare));
    const auto heir = std::ranges::find(next_, index, &Beam::parent);
    if (heir != next_.end()) {
      heir->spare = std::move(old.sequence);
    } else {
      spares_[old.group].push_back(std::move(old.sequence));
    }
  }
}

std::vector<Hypothesis> BeamSearch::best() const {
  std::vector<Hypothesis> best;
  for (const auto& group : finished_) {
    for (const Hypothesis& hypothesis : group) insert_by_score(best, hypothesis);
  }
  for (const Beam& beam : beams_) {
    insert_by_score(best, {beam.sequence, normalised(beam.score, length_)});
  }
  if (std::ssize(best) > rules_->params.n) best.erase(best.begin() + rules_->params.n, best.end());
  return best;
}

double BeamSearch::normalised(float score, int length) const {
  return score / std::pow(std::max(length, 1), double{rules_->params.length_penalty});
}

// The diversity penalty comes before the repetition penalty, so the token's edit is made again.
float BeamSearch::diverse_score(const Beam& beam, const RankedToken& child) const {
  const auto uses = static_cast<float>(std::ranges::count(taken_, child.token));
  if (uses == 0) return child.score;
  const LogitEdit edit = beam.sequence.penalties().edit_of(child.token);
  float score = child.logprob + edit.bias - rules_->params.diversity_penalty * uses;
  if (edit.repeated) {
    score = score > 0 ? score / rules_->repetition_penalty : score * rules_->repetition_penalty;
  }
  return score - edit.penalty;
}

void BeamSearch::rank_candidates(int group) {
  candidates_.clear();
  for (int index = 0; index < std::ssize(beams_); ++index) {
    const Beam& beam = beams_[index];
    if (beam.group != group && length_ > 1) continue;  // Every group starts from the prompt.
    for (const RankedToken& child : beam.children) {
      candidates_.push_back({beam.score + diverse_score(beam, child), index, child});
    }
  }
  std::ranges::sort(candidates_, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.score, candidate.beam, candidate.child.token);
  });
}

void BeamSearch::select_group(int group) {
  rank_candidates(group);
  if (candidates_.empty()) {
    // transformers pads a group that is done, and later groups avoid the padding like any token.
    if (rules_->pad_token) taken_.insert(taken_.end(), group_size(), *rules_->pad_token);
    return;
  }

  const auto first = std::ssize(next_);
  for (int rank = 0; rank < std::ssize(candidates_); ++rank) {
    if (std::ssize(next_) - first == group_size()) break;
    const auto& [score, parent, child] = candidates_[rank];
    Sequence sequence = copy_of(beams_[parent], group);
    sequence.append({.token = child.token, .logprob = child.logprob, .top = beams_[parent].top});
    if (sequence.finish().value_or(rules_->at_limit) == rules_->at_limit) {
      next_.push_back({std::move(sequence), score, group, parent});
      taken_.push_back(child.token);
    } else if (rank < group_size()) {
      keep(group, std::move(sequence), score);
    } else {
      beams_[parent].spare = std::move(sequence);
    }
  }
  if (std::ssize(next_) == first) return;

  // transformers has one routine for groups and another for a single one. The first judges by the
  // best candidate even if that has ended, and when done it drops even the beams at the limit.
  const bool grouped = finished_.size() > 1;
  const bool done = is_done(group, grouped ? candidates_.front().score : next_[first].score);
  const bool at_limit = length_ == rules_->max_tokens;
  if (at_limit && !(grouped && done)) {
    for (Beam& beam : std::span(next_).subspan(first)) {
      keep(group, std::move(beam.sequence), beam.score);
    }
  }
  if (done || at_limit) next_.erase(next_.begin() + first, next_.end());
}

bool BeamSearch::is_done(int group, float best_score) const {
  const SamplingParams& params = rules_->params;
  if (std::ssize(finished_[group]) < group_size()) return false;
  if (params.early_stopping == EarlyStopping::when_enough) return true;
  const bool longer_is_better =
      params.early_stopping == EarlyStopping::never && params.length_penalty > 0;
  const int length = longer_is_better ? rules_->max_tokens : length_;
  return finished_[group].back().score >= normalised(best_score, length);
}

void BeamSearch::keep(int group, Sequence sequence, float score) {
  std::vector<Hypothesis>& finished = finished_[group];
  insert_by_score(finished, {std::move(sequence), normalised(score, length_)});
  if (std::ssize(finished) <= group_size()) return;
  spares_[group].push_back(std::move(finished.back().sequence));
  finished.pop_back();
}

}  // namespace paceline
