// head_driver MODEL HEAD TOKEN...
//
// Grows trees with a head in f32, for two sequences at once and over two steps. Prints a line of
// JSON for each node that it expands: the true tokens' count, the guesses, and what the head ranks.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <exception>
#include <numeric>

#include "engine/drafter_files.h"
#include "model/decoder.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

constexpr int kBlocksEach = 68;  // Past the 2,048 positions that published heads declare.
constexpr ModelLimits kLimits{.pool_blocks = 16 * kBlocksEach,
                              .rows = kBlocksEach * kBlockTokens,
                              .logit_rows = 1,
                              .context = kBlocksEach * kBlockTokens};

struct Text {
  SequenceView view;
  std::vector<BlockId> blocks = std::vector<BlockId>(kBlocksEach);
  GuessTree tree;
};

/// Has the target compute all but the last of `tokens`.
void advance(Model& target, Text& text, std::span<const TokenId> tokens) {
  Batch batch(target.cache_layout());
  GroupBlocks blocks = {text.blocks, {static_cast<BlockId>(text.view.id)}};  // And its state.
  const int computed = text.view.computed;
  const auto known = tokens.first(tokens.size() - 1);
  batch.want_logits(batch.add_sequence(blocks, computed, known.subspan(computed)));
  target.forward(batch);
  text.view.tokens = tokens;
  text.view.blocks = text.blocks;
  text.view.computed = static_cast<int>(known.size());
}

void print(const Network::Tip& tip, std::span<const RankedToken> best) {
  std::vector<TokenId> path;
  for (int node = tip.node; node != GuessTree::kRoot; node = tip.tree->nodes()[node].parent)
    path.insert(path.begin(), tip.tree->nodes()[node].token);
  std::vector<std::string> ranked;
  for (const RankedToken& one : best)
    ranked.push_back(fmt::format("[{}, {}]", one.token, one.logprob));
  fmt::print("[{}, {}, [{}]]\n", tip.sequence->tokens.size(), path, fmt::join(ranked, ", "));
}

void grow_trees(Network& network, std::span<Text> texts) {
  std::vector<Network::Tip> tips;
  for (Text& text : texts) {
    text.tree.clear();
    if (network.follow(text.view)) tips.push_back({&text.view, &text.tree, GuessTree::kRoot});
  }
  Calibration calibration;
  for (int depth = 0; depth < 3; ++depth) {
    std::vector<Network::Tip> children;
    network.expand(tips, 8, [&](int index, std::span<const RankedToken> best) {
      const Network::Tip& tip = tips[index];
      print(tip, best);
      GuessTree& tree = texts[tip.sequence->id].tree;
      for (const RankedToken& one : best.first(2))
        children.push_back({tip.sequence, &tree, tree.add(tip.node, one.token, 1, calibration)});
    });
    tips = children;
  }
}

void run(const char* model, const char* head, std::span<const TokenId> tokens) {
  EngineOptions options;
  options.draft = {head};
  options.weights = WeightType::f32;
  options.kv_type = KvType::f32;
  const auto backend = make_backend({.threads = 1});
  OpenModel opened = open_model(model);
  DrafterFiles files(options);
  files.open(opened, TextCodec::load(model).vocabulary());
  files.pack(*backend, opened);
  const auto weights = pack_weights(*backend, std::move(opened), WeightType::f32, {});
  FeatureStores features;
  const CacheOptions cache{.kv_type = KvType::f32, .flat = true};
  const std::size_t block_bytes =
      CachePlan(*backend, weights->architecture, kLimits.context, cache).block_bytes();
  const DrafterSet set =
      files.make(*backend, {*weights, tune(options), kLimits, block_bytes}, features);
  const auto target = make_decoder(*backend, weights, cache, kLimits, features);

  std::array<Text, 2> texts;
  texts[1].view.id = 1;
  std::iota(texts[0].blocks.rbegin(), texts[0].blocks.rend(), 0);
  std::iota(texts[1].blocks.begin(), texts[1].blocks.end(), kBlocksEach);
  for (const int unknown : {3, 0}) {
    advance(*target, texts[0], tokens.first(tokens.size() - unknown));
    advance(*target, texts[1], tokens.first(5 - unknown));
    grow_trees(*set.networks.front(), texts);
  }
}

}  // namespace
}  // namespace paceline

int main(int argc, char** argv) try {
  std::vector<paceline::TokenId> tokens;
  for (int i = 3; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  paceline::run(argv[1], argv[2], tokens);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
