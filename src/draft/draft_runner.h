#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "cache/block_pool.h"
#include "draft/speculator.h"

namespace paceline {

/// Runs a draft model over sequences that it may have fallen behind on, and times it.
class DraftRunner {
 public:
  /// One sequence in the draft model's own pool.
  struct Track {
    std::vector<TokenId> tokens;  ///< The true ones, and then guesses.
    std::vector<BlockId> blocks;
    int verified = 0;  ///< How many of `tokens` are true.
    int computed = 0;

    int backlog() const { return static_cast<int>(tokens.size()) - computed; }
  };

  DraftRunner(std::unique_ptr<Model> model, Clock clock);

  /// The most tracks in one call of `advance`.
  int max_tracks() const { return std::min(model_->limits().rows, model_->limits().logit_rows); }

  /// Makes the track hold `tokens`, keeping what was computed for guesses that came true.
  void follow(Track& track, std::span<const TokenId> tokens) const;
  /// Whether the context and the pool have room for the track's tokens.
  bool fits(const Track& track) const;
  /// Takes that room. Returns false if there is none.
  bool reserve(Track& track);
  void release(Track& track);

  /// What `advance` would take, with at most `most_rows` rows of each track's backlog.
  double seconds(std::span<Track* const> tracks, int most_rows) const;
  /// Computes each reserved track's backlog, and answers its draw from its last row.
  std::span<const Pick> advance(std::span<Track* const> tracks, std::span<Draw> draws);
  /// How long the last `advance` took.
  double last_seconds() const { return last_seconds_; }

 private:
  int blocks_missing(const Track& track) const;
  int add_rows(Track& track, int count);
  std::span<const Pick> run_batch(std::span<const Draw> draws);

  std::unique_ptr<Model> model_;
  Clock clock_;
  BlockPool pool_;
  Batch batch_;
  CostModel costs_;
  double last_seconds_ = 0;
};

}  // namespace paceline
