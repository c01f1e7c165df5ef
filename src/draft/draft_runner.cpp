#include "draft/draft_runner.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"

namespace paceline {

DraftRunner::DraftRunner(std::unique_ptr<Model> model, Clock clock)
    : model_(std::move(model)),
      clock_(std::move(clock)),
      pool_(model_->limits().pool_blocks),
      batch_(model_->limits().pool_blocks) {
  // A few passes now, so that the first decisions rest on this model's real speed.
  for (const int rows : {1, 1, 1, kBlockTokens, 1}) {
    Track track{.tokens = std::vector<TokenId>(std::min(rows, model_->limits().rows))};
    Track* const tracks[] = {&track};
    Draw draws[] = {{.want_logprobs = true}};
    if (reserve(track)) advance(tracks, draws);
    release(track);
  }
}

void DraftRunner::follow(Track& track, std::span<const TokenId> tokens) const {
  // The last token is always computed anew, for its logits.
  const int reusable = std::min(track.computed, static_cast<int>(tokens.size()) - 1);
  int kept = std::min(track.verified, reusable);
  while (kept < reusable && track.tokens[kept] == tokens[kept]) ++kept;
  track.computed = kept;

  track.tokens.resize(track.verified);
  for (const TokenId token : tokens.subspan(track.verified)) {
    // The target's vocabulary may be padded further than this model's.
    track.tokens.push_back(token < model_->vocabulary() ? token : 0);
  }
  track.verified = static_cast<int>(tokens.size());
}

int DraftRunner::blocks_missing(const Track& track) const {
  return static_cast<int>(divide_up(std::ssize(track.tokens), kBlockTokens) -
                          std::ssize(track.blocks));
}

bool DraftRunner::fits(const Track& track) const {
  return std::ssize(track.tokens) <= model_->limits().context &&
         blocks_missing(track) <= pool_.free();
}

bool DraftRunner::reserve(Track& track) {
  if (!fits(track)) return false;
  while (blocks_missing(track) > 0) track.blocks.push_back(pool_.allocate());
  return true;
}

void DraftRunner::release(Track& track) {
  for (const BlockId block : track.blocks) pool_.release(block, /*keep=*/false);
  track.blocks.clear();
  track.computed = 0;
}

double DraftRunner::seconds(std::span<Track* const> tracks, int most_rows) const {
  PassSize size{.logit_rows = static_cast<int>(tracks.size())};
  for (const Track* track : tracks) {
    const int rows = std::min(track->backlog(), most_rows);
    size.rows += rows;
    size.attended += rows * (2 * std::ssize(track->tokens) - rows) / 2;
    size.cached += std::ssize(track->tokens);
  }
  return costs_.seconds(size);
}

int DraftRunner::add_rows(Track& track, int count) {
  const int first = std::exchange(track.computed, track.computed + count);
  return batch_.add_sequence(track.blocks, first, std::span(track.tokens).subspan(first, count));
}

std::span<const Pick> DraftRunner::run_batch(std::span<const Draw> draws) {
  const double start = clock_();
  model_->forward(batch_);
  if (!draws.empty()) model_->draw(draws);
  const std::span<const Pick> picks = model_->read();
  const double seconds = clock_() - start;
  costs_.observe(size_of(batch_), seconds);
  last_seconds_ += seconds;
  batch_.clear();
  return picks;
}

std::span<const Pick> DraftRunner::advance(std::span<Track* const> tracks, std::span<Draw> draws) {
  last_seconds_ = 0;
  const int rows = model_->limits().rows;
  // Long backlogs are worked off first, so that what is left of all of them fits in one pass.
  const int share = rows / static_cast<int>(tracks.size());
  for (Track* track : tracks) {
    while (track->backlog() > share) {
      add_rows(*track, std::min(track->backlog() - 1, rows));
      run_batch({});
    }
  }
  for (std::size_t i = 0; i < tracks.size(); ++i) {
    draws[i].logit_row = batch_.want_logits(add_rows(*tracks[i], tracks[i]->backlog()));
  }
  return run_batch(draws);
}

}  // namespace paceline
