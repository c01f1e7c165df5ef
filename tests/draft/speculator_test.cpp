#include "draft/speculator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "draft/drafters.h"
#include "draft/suffix_index.h"

namespace paceline {
namespace {

constexpr int kVocabulary = 30000;
using Text = std::vector<TokenId>;

/// Like a CPU: the first rows hide behind the reading of the weights.
double true_seconds(const PassSize& size) {
  return std::max(0.04 + 2e-4 * size.rows, 0.004 * size.rows) + 5e-7 * size.attended;
}

Text random_text(int length, int alphabet, unsigned seed) {
  std::mt19937 random(seed);
  Text text(length);
  for (TokenId& token : text) token = static_cast<TokenId>(random() % alphabet);
  return text;
}

/// Guesses the next token of whichever text its cache holds the start of, some of the time.
class FakeDraftModel : public Model {
 public:
  FakeDraftModel(const std::vector<Text>& texts, double& now, ModelLimits limits)
      : texts_(texts), now_(now), limits_(limits) {}

  double accuracy = 0.8;
  double relative_cost = 0.1;

  int vocabulary() const override { return kVocabulary; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return layout_; }
  void edit_cache(int /*group*/, const CacheEdits& /*edits*/) override { FAIL(); }
  std::span<const Pick> read() override { return picks_; }

  void forward(const Batch& batch) override {
    ASSERT_LE(batch.row_count(), limits_.rows);
    ASSERT_LE(batch.logit_count(), limits_.logit_rows);
    now_ += relative_cost * true_seconds(size_of(batch));
    for (const Batch::Row& row : batch.rows()) {
      ASSERT_LT(row.position, limits_.context);
      cache_.at(row.slot) = row.token;
    }
    guesses_.clear();
    picks_.clear();
    for (const int index : batch.logit_rows()) {
      const Batch::Row& row = batch.rows()[index];
      const auto blocks = batch.blocks().subspan(batch.sequences()[row.sequence].first_block);
      guesses_.push_back({kVocabulary - 1, -0.4F});
      for (const Text& text : texts_) {
        int same = 0;
        while (same <= row.position && text[same] == cache_[slot_of(blocks, same)]) ++same;
        if (same > row.position && right_(random_) < accuracy) guesses_.back().token = text[same];
      }
    }
  }

  void draw(std::span<const Draw> draws) override {
    for (const Draw& draw : draws) picks_.push_back({.top = {&guesses_[draw.logit_row], 1}});
  }

 private:
  const std::vector<Text>& texts_;
  double& now_;
  ModelLimits limits_;
  CacheLayout layout_{limits_.pool_blocks};
  Text cache_ = Text(limits_.pool_blocks * kBlockTokens);
  std::vector<RankedToken> guesses_;
  std::vector<Pick> picks_;
  std::mt19937 random_{1};
  std::uniform_real_distribution<double> right_;
};

/// A target whose output is fixed beforehand, on a clock that only passes move.
class Speculating : public testing::Test {
 protected:
  static constexpr int kPrompt = 100;
  static constexpr int kLength = kPrompt + 256;

  void make_texts(int count, int alphabet) {
    texts.clear();
    for (int i = 0; i < count; ++i) texts.push_back(random_text(kLength, alphabet, i));
  }

  FakeDraftModel& add_model(ModelLimits limits = {256, 64, 16, 512}) {
    auto owned = std::make_unique<FakeDraftModel>(texts, now, limits);
    FakeDraftModel& model = *owned;
    drafters.networks.push_back(make_model_network(std::move(owned)));
    return model;
  }

  /// Generates the texts together, and returns the plain time over the time taken.
  double speed_up() {
    if (!speculator) {
      made = make_drafters(std::move(drafters), kVocabulary, [this] { return now; });
      speculator = std::make_unique<Speculator>(made, costs, nullptr);
    }
    const auto count = static_cast<int>(texts.size());
    costs.observe({kPrompt * count, count}, true_seconds({kPrompt * count, count}));
    const double start = now;
    first_id += 100;
    lengths.assign(count, kPrompt);
    while (std::ranges::min(lengths) < kLength) step();
    double plain = 0;
    for (int length = kPrompt; length < kLength; ++length)
      plain += true_seconds({count, count, count * length});
    return plain / (now - start);
  }

  SequenceView view_of(int text) const {
    return {.id = first_id + text,
            .tokens = std::span(texts[text]).first(lengths[text]),
            .prompt_length = kPrompt,
            .tenant = tenant,
            .max_depth = std::clamp(kLength - lengths[text] - 1, 0, kMaxDraftDepth),
            .fixed_nodes = fixed.contains(text) ? std::optional(fixed.at(text)) : std::nullopt,
            .prediction = prediction.tokens().empty() ? nullptr : &prediction,
            .shared_prompt = prompt.tokens().empty() ? nullptr : &prompt};
  }

  void step() {
    std::vector<SequenceView> views;
    PassSize size;
    for (int text = 0; text < std::ssize(texts); ++text) {
      if (lengths[text] == kLength) continue;
      views.push_back(view_of(text));
      size = {size.rows + 1, size.rows + 1, size.attended + lengths[text],
              size.cached + lengths[text]};
    }
    speculator->propose(views, {size, spare_rows, prompts_waiting});
    if (favourite) overhear(views.front());
    for (int index = 0; index < std::ssize(views); ++index) {
      const auto text = static_cast<int>(views[index].id - first_id);
      const auto nodes = static_cast<int>(speculator->tree(index).size());
      sizes_seen[text].insert(nodes);
      size.logit_rows = size.rows += nodes;
      size.attended += nodes * lengths[text];
      const int gained = walk(speculator->tree(index), views[index], &texts[text][lengths[text]]);
      speculator->observe(index, std::span(texts[text]).subspan(lengths[text], gained));
      lengths[text] += gained;
      if (lengths[text] == kLength) speculator->release(view_of(text));
    }
    EXPECT_LE(size.rows - std::ssize(views), spare_rows);
    now += true_seconds(size);
    costs.observe(size, true_seconds(size) * jitter(random));
  }

  void overhear(const SequenceView& view) {
    std::vector<Draw> draws;
    speculator->ask(0, 0, draws);
    std::vector<RankedToken> best(draws.size());
    std::vector<Pick> picks(draws.size());
    for (std::size_t i = 0; i < draws.size(); ++i) {
      const int node = draws[i].logit_row - 1;
      best[i] = {favourite(node < 0 ? view.tokens.back() : speculator->tree(0)[node].token), -0.1F};
      picks[i].top = {&best[i], 1};
    }
    speculator->hear(picks);
  }

  /// Checks the tree's shape, and returns how many tokens it gains.
  static int walk(std::span<const DraftNode> tree, const SequenceView& view, const TokenId* truth) {
    std::vector<int> depths;
    std::set<std::pair<int, TokenId>> siblings;
    int tip = -1;
    for (int node = 0; node < std::ssize(tree); ++node) {
      const auto [token, parent] = tree[node];
      EXPECT_LT(parent, node);
      EXPECT_TRUE(siblings.emplace(parent, token).second);
      depths.push_back(parent < 0 ? 1 : depths.at(parent) + 1);
      EXPECT_LE(depths.back(), view.max_depth);
      if (parent == tip && token == truth[depths.back() - 1]) tip = node;
    }
    return tip < 0 ? 1 : depths[tip] + 1;
  }

  std::vector<Text> texts;
  DrafterSet drafters;
  std::uint64_t tenant = 0;
  std::map<int, int> fixed;
  SuffixIndex prediction;
  SuffixIndex prompt;  ///< If it is shared.
  /// If set, what the target ranks first after a token.
  std::function<TokenId(TokenId)> favourite;
  int spare_rows = 200;
  bool prompts_waiting = false;
  std::map<int, std::set<int>> sizes_seen;

  double now = 0;
  CostModel costs;
  Drafters made;
  std::unique_ptr<Speculator> speculator;
  SequenceId first_id = 0;
  std::vector<int> lengths;
  std::mt19937 random{2};
  std::uniform_real_distribution<double> jitter{0.9, 1.1};
};

TEST_F(Speculating, LookupRacesThroughRepeatedText) {
  make_texts(1, kVocabulary);
  for (int i = kPrompt; i < kLength; ++i) texts[0][i] = texts[0][i - 90];
  drafters.lookup = true;
  EXPECT_GT(speed_up(), 6);
}

TEST_F(Speculating, LookupRemembersEarlierOutputsOfTheSameTenantOnly) {
  make_texts(1, kVocabulary);
  drafters.lookup = true;
  EXPECT_LT(speed_up(), 1.02);
  EXPECT_GT(speed_up(), 6);
  tenant = 1;
  EXPECT_LT(speed_up(), 1.02);
}

TEST_F(Speculating, LookupFollowsAPredictionPastItsMistakes) {
  make_texts(1, kVocabulary);
  Text text(texts[0].begin() + kPrompt, texts[0].end());
  text.erase(text.begin() + 60, text.begin() + 70);
  text.insert(text.begin() + 150, 25, 7);
  prediction.append(text);
  drafters.lookup = true;
  EXPECT_GT(speed_up(), 4);
}

TEST_F(Speculating, LookupFindsTextInAPromptThatChoicesShare) {
  make_texts(1, kVocabulary);
  std::copy_n(texts[0].begin(), kPrompt / 2, texts[0].begin() + kPrompt + 10);
  prompt.append(std::span(texts[0]).first(kPrompt));
  drafters.lookup = true;
  EXPECT_GT(speed_up(), 1.02);
}

TEST_F(Speculating, LookupRecyclesWhatTheTargetRankedButNeverWrote) {
  drafters.lookup = true;
  favourite = [](TokenId token) { return token + 1; };
  const auto count_by = [&](int step) {
    texts.assign(1, Text(kLength));
    for (int i = kPrompt - 1; i < kLength; ++i) texts[0][i] = step > 0 ? i : kLength + kPrompt - i;
  };
  count_by(-1);
  EXPECT_LT(speed_up(), 1.02);
  count_by(1);
  EXPECT_GT(speed_up(), 2);
}

TEST_F(Speculating, AGoodModelPays) {
  make_texts(1, kVocabulary);
  add_model();
  EXPECT_GT(speed_up(), 2);
}

TEST_F(Speculating, AModelThatComesRightAgainIsUsedAgain) {
  make_texts(1, kVocabulary);
  FakeDraftModel& model = add_model();
  model.accuracy = 0;
  speed_up();
  model.accuracy = 0.9;
  speed_up();
  EXPECT_GT(speed_up(), 2);
}

class NeverLosing : public Speculating,
                    public testing::WithParamInterface<std::tuple<int, double, double>> {};

INSTANTIATE_TEST_SUITE_P(RequestsAccuracyCost, NeverLosing,
                         testing::Combine(testing::Values(1, 4, 16), testing::Values(0, 0.3, 1),
                                          testing::Values(0.1, 0.45)));

TEST_P(NeverLosing, StaysWithinThreePercentOfPlain) {
  // With so few tokens, lookup always finds a match, and the match means nothing.
  make_texts(std::get<0>(GetParam()), 40);
  drafters.lookup = true;
  FakeDraftModel& model = add_model();
  model.accuracy = std::get<1>(GetParam());
  model.relative_cost = std::get<2>(GetParam());
  EXPECT_GT(speed_up(), 0.97);
}

TEST_F(Speculating, FixedSizesHoldWhateverTheyEarn) {
  make_texts(3, kVocabulary);
  add_model().accuracy = 0;
  fixed = {{0, 7}, {1, 1}};
  prompts_waiting = true;
  speed_up();
  EXPECT_EQ(*sizes_seen[0].rbegin(), 7);
  EXPECT_EQ(*sizes_seen[1].rbegin(), 1);
  EXPECT_EQ(sizes_seen[2], std::set{0});
}

TEST_F(Speculating, AModelOutOfContextOrBlocksStopsDraftingAndGetsThemBack) {
  make_texts(3, kVocabulary);
  add_model({.pool_blocks = 9, .rows = 16, .logit_rows = 2, .context = 150});
  spare_rows = 5;
  for (int round = 0; round < 3; ++round) {
    sizes_seen.clear();
    EXPECT_GT(speed_up(), 0.97);
    EXPECT_GT(*sizes_seen[0].rbegin(), 0);
  }
}

TEST(CostModel, LearnsWhereRowsStopBeingFreeWhileTheMachineDrifts) {
  CostModel costs;
  std::mt19937 random(3);
  double drift = 1;
  for (int step = 0; step < 600; ++step) {
    if (step % 100 == 0) drift = step % 200 == 0 ? 1 : 1.3;
    const int rows = step % 50 == 0 ? 300 : 1 + static_cast<int>(random() % 32);
    const PassSize size = {rows, std::min(rows, 32), rows * 200, 200};
    costs.observe(size, true_seconds(size) * drift * (step % 37 == 0 ? 5 : 1));
  }
  for (const int rows : {1, 8, 16, 32, 300}) {
    const PassSize size = {rows, std::min(rows, 32), rows * 200, 200};
    EXPECT_NEAR(costs.seconds(size) / (true_seconds(size) * drift), 1, 0.12) << rows;
  }
}

}  // namespace
}  // namespace paceline
