#include <algorithm>
#include <utility>

#include "decode/beam_search.h"
#include "engine/generation.h"

namespace paceline {
namespace {

/// A track for each open beam, forked from its parent's. Nothing is posted before the end, because
/// any beam may still lose.
class Beams final : public Generation {
 public:
  Beams(Order checked, const Vocabulary& vocabulary)
      : Generation(std::move(checked)),
        prompt_(rules(), vocabulary, order().prompt),
        search_(rules(), prompt_) {
    lockstep = true;
  }

  Sequence* plain_sequence(int /*track*/) override { return nullptr; }

  // Beams that are computed again one by one may need more memory than they did side by side. The
  // job is the oldest by now, so a new search will get as far as it would have got alone.
  bool start_over(KvCache& cache) override {
    if (!std::exchange(emptied, false)) return false;
    for (Track& track : tracks) cache.release(track.table);
    tracks.resize(1);
    follow(tracks.front(), prompt_);
    search_ = BeamSearch(rules(), prompt_);
    return true;
  }

 private:
  void ask_next(int track, int logit_row, std::vector<Draw>& draws) override {
    search_.ask(track, logit_row, draws);
  }

  void hear_next(int track, std::span<const Pick> picks) override {
    if (std::ranges::any_of(picks, &Pick::failed)) return note_failed_pick();
    search_.hear(track, picks);
    tracks[track].logits_from = tracks[track].known();  // It rests until the others are heard.
  }

  bool settle_sequences(KvCache& cache) override {
    if (!search_.all_heard()) return false;
    search_.select();
    // Every table stays among the tracks throughout, so that none is lost if a fork fails.
    const std::span<const BeamSearch::Beam> beams = search_.beams();
    const auto parents = std::ssize(tracks);
    tracks.resize(parents + beams.size());
    for (auto beam = beams.begin(); beam != beams.end(); ++beam) {
      Track& track = tracks[parents + (beam - beams.begin())];
      BlockTable& inherited = tracks[beam->parent].table;
      const bool is_last_child =
          std::ranges::count(beam, beams.end(), beam->parent, &BeamSearch::Beam::parent) == 1;
      track.table = is_last_child ? std::exchange(inherited, {}) : cache.fork(inherited);
      follow(track, beam->sequence);
    }
    for (Track& parent : std::span(tracks).first(parents)) cache.release(parent.table);
    tracks.erase(tracks.begin(), tracks.begin() + parents);

    if (tracks.empty()) post_all(search_.best());
    return tracks.empty();
  }

  // Even a hypothesis that reached EOS takes the reason: it is only the best so far.
  void end_sequences(FinishDetail reason) override {
    std::vector<Hypothesis> best = search_.best();
    while (std::ssize(best) < rules().params.n) best.push_back({prompt_});
    for (Hypothesis& hypothesis : best) hypothesis.sequence.end(reason);
    post_all(best);
  }

  void post_all(const std::vector<Hypothesis>& best) {
    for (int choice = 0; choice < std::ssize(best); ++choice) {
      post(choice, best[choice].sequence, best[choice].score);
    }
  }

  Sequence prompt_;
  BeamSearch search_;
};

}  // namespace

std::unique_ptr<Generation> make_beams(Order order, const Vocabulary& vocabulary) {
  return std::make_unique<Beams>(std::move(order), vocabulary);
}

}  // namespace paceline
