#include "engine/drafting.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

namespace paceline {

Drafting::Drafting(Speculator* speculator, const CoreOptions& options)
    : speculator_(speculator), options_(options) {}

template <class Call>
void Drafting::guarded(const Call& call) {
  if (speculator_ == nullptr) return;
  try {
    call();
  } catch (const std::exception& error) {
    speculator_ = nullptr;
    if (options_.log) options_.log(fmt::format("drafting has stopped: {}", error.what()));
  }
}

void Drafting::clear() {
  views_.clear();
  asked_.clear();
}

int Drafting::show(const Generation& generation, const Chunk& chunk, const Sequence& sequence) {
  if (!drafts_for(generation)) return kNotShown;
  SequenceView& view = views_.emplace_back(view_of(generation, chunk.track, sequence));
  view.blocks = generation.tracks[chunk.track].table.blocks;
  view.computed = chunk.begin;
  return static_cast<int>(views_.size()) - 1;
}

void Drafting::propose(const StepOutlook& outlook) {
  if (!views_.empty()) guarded([&] { speculator_->propose(views_, outlook); });
}

std::span<const DraftNode> Drafting::tree(int index) const {
  if (speculator_ == nullptr || index == kNotShown) return {};
  return speculator_->tree(index);
}

void Drafting::ask(int index, int root_logit_row, std::vector<Draw>& draws) {
  if (speculator_ == nullptr || index == kNotShown) return;
  const int ranks = speculator_->wanted_ranks();
  if (ranks == 0) return;
  for (int node = -1; node < std::ssize(tree(index)); ++node) {
    draws.push_back(
        {.logit_row = root_logit_row + 1 + node, .want_logprobs = true, .top_count = ranks});
    asked_.emplace_back(index, node);
  }
}

void Drafting::hear(std::span<const Pick> picks) {
  guarded([&] {
    for (std::size_t i = 0; i < asked_.size(); ++i)
      speculator_->overhear(asked_[i].first, asked_[i].second, picks[i].top);
  });
}

void Drafting::observe(int index, std::span<const TokenId> gained) {
  if (index != kNotShown && !gained.empty()) guarded([&] { speculator_->observe(index, gained); });
}

void Drafting::release(Generation& generation) {
  if (!drafts_for(generation) || !generation.past_prompt) return;
  for (int track = 0; track < std::ssize(generation.tracks); ++track) {
    if (const Sequence* sequence = generation.plain_sequence(track)) {
      guarded([&] { speculator_->release(view_of(generation, track, *sequence)); });
    }
  }
}

std::optional<int> Drafting::fixed_nodes(const Generation& generation) const {
  const std::optional<int> own = generation.order().rules.params.draft_tokens;
  return own ? own : options_.draft_tokens;
}

bool Drafting::drafts_for(const Generation& generation) const {
  return speculator_ != nullptr && fixed_nodes(generation) != 0;
}

SequenceView Drafting::view_of(const Generation& generation, int track,
                               const Sequence& sequence) const {
  return {.id = generation.order().id * kMaxChoices + track,
          .tokens = sequence.tokens(),
          .prompt_length = sequence.prompt_length(),
          .tenant = generation.tenant,
          .filter = generation.order().rules.filter,
          .noise = sequence.next_noise(),
          .max_depth = std::clamp(sequence.remaining() - 1, 0, kMaxDraftDepth),
          .fixed_nodes = fixed_nodes(generation),
          .forced = sequence.forced(),
          .prediction = generation.order().prediction};
}

}  // namespace paceline
