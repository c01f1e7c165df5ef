#include "draft/speculator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>

#include "draft/drafters.h"
#include "draft/machines.h"
#include "draft/suffix_index.h"

namespace paceline {
namespace {

constexpr int kVocabulary = 30000;
using Text = std::vector<TokenId>;

Text random_text(int length, int alphabet, unsigned seed) {
  std::mt19937 random(seed);
  Text text(length);
  for (TokenId& token : text) token = static_cast<TokenId>(random() % alphabet);
  return text;
}

/// Guesses the next token of whichever text its cache holds a part of, some of the time.
class FakeDraftModel : public Model {
 public:
  FakeDraftModel(const std::vector<Text>& texts, const Machine& machine, double& now,
                 ModelLimits limits)
      : texts_(texts), machine_(machine), now_(now), limits_(limits) {}

  double accuracy = 0.8;
  double relative_cost = 0.1;
  int passes = 0;
  int rows = 0;

  int vocabulary() const override { return kVocabulary; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return layout_; }
  void edit_cache(int /*group*/, const CacheEdits& /*edits*/) override { FAIL(); }
  std::span<const Pick> read() override { return picks_; }

  void forward(const Batch& batch) override {
    ASSERT_LE(batch.row_count(), limits_.rows);
    ASSERT_LE(batch.logit_count(), limits_.logit_rows);
    ++passes;
    rows += batch.row_count();
    now_ += relative_cost * machine_.seconds(size_of(batch));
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
        for (int start = 0; start + row.position + 1 < std::ssize(text); start += kBlockTokens) {
          const auto held = [&](int i) {
            return text[i > 0 ? start + i : 0] == cache_[slot_of(blocks, i)];
          };
          int same = 0;
          while (same <= row.position && held(same)) ++same;
          // It does worse without the text's start.
          if (same > row.position && right_(random_) < accuracy * (start > 0 ? 0.6 : 1))
            guesses_.back().token = text[start + same];
        }
      }
    }
  }

  void draw(std::span<const Draw> draws) override {
    for (const Draw& draw : draws) picks_.push_back({.top = {&guesses_[draw.logit_row], 1}});
  }

 private:
  const std::vector<Text>& texts_;
  const Machine& machine_;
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
  void set_lengths(int prompt_tokens, int new_tokens) {
    prompt_length = prompt_tokens;
    full_length = prompt_tokens + new_tokens;
  }

  void make_texts(int count, int alphabet) {
    texts.clear();
    for (int i = 0; i < count; ++i) texts.push_back(random_text(full_length, alphabet, seed++));
  }

  FakeDraftModel& add_model(ModelLimits limits = {1024, 64, 16, 4096}) {
    auto owned = std::make_unique<FakeDraftModel>(texts, machine, now, limits);
    FakeDraftModel& model = *owned;
    drafters.networks.push_back(make_model_network(std::move(owned)));
    return model;
  }

  /// Generates the texts together, and returns the plain time over the time taken.
  double speed_up() {
    if (!speculator) {
      made = make_drafters(
          std::move(drafters), kVocabulary, [this] { return now; },
          [this](std::string_view line) { log.emplace_back(line); });
      costs = CostModel(machine.experts);
      speculator = std::make_unique<Speculator>(made, costs, nullptr);
    }
    const auto count = static_cast<int>(texts.size());
    const double prompts = machine.seconds({prompt_length * count, count});
    costs.observe({prompt_length * count, count}, prompts);
    const double start = now;
    first_id += 100;
    lengths.assign(count, prompt_length);
    while (std::ranges::min(lengths) < full_length) step();
    double plain = 0;
    for (int length = prompt_length; length < full_length; ++length)
      plain += machine.seconds({count, count, count * length});
    whole_speed_up = (prompts + plain) / (prompts + now - start);
    return plain / (now - start);
  }

  SequenceView view_of(int text) const {
    return {.id = first_id + text,
            .tokens = std::span(texts[text]).first(lengths[text]),
            .prompt_length = prompt_length,
            .tenant = tenant,
            .max_depth = std::clamp(full_length - lengths[text] - 1, 0, kMaxDraftDepth),
            .fixed_nodes = fixed.contains(text) ? std::optional(fixed.at(text)) : std::nullopt,
            .prediction = prediction.tokens().empty() ? nullptr : &prediction,
            .shared_prompt = prompt.tokens().empty() ? nullptr : &prompt,
            .cache_tenant = tenant,
            .remaining = has_limit ? full_length - lengths[text] : 10000};
  }

  void step() {
    std::vector<SequenceView> views;
    PassSize size;
    for (int text = 0; text < std::ssize(texts); ++text) {
      if (lengths[text] == full_length) continue;
      views.push_back(view_of(text));
      size = {size.rows + 1, size.rows + 1, size.attended + lengths[text],
              size.cached + lengths[text]};
    }
    const double start = now;
    speculator->propose(views, {size, spare_rows, prompts_waiting});
    longest_draft = std::max(longest_draft, now - start);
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
      if (lengths[text] == full_length) speculator->release(view_of(text));
    }
    EXPECT_LE(size.rows - std::ssize(views), spare_rows);
    ++rows_seen[size.rows];
    now += machine.seconds(size);
    costs.observe(size, machine.seconds(size) * jitter(random));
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

  Machine machine = kVectorMachine;
  int prompt_length = 100;
  int full_length = prompt_length + 256;
  bool has_limit = true;  ///< Whether the drafters know where the texts end.
  unsigned seed = 0;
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
  std::map<int, int> rows_seen;  ///< How many steps had so many rows.
  double whole_speed_up = 0;     ///< Of the last texts, with their prompts.
  double longest_draft = 0;
  std::vector<std::string> log;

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
  for (int i = prompt_length; i < full_length; ++i) texts[0][i] = texts[0][i - 90];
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
  Text text(texts[0].begin() + prompt_length, texts[0].end());
  text.erase(text.begin() + 60, text.begin() + 70);
  text.insert(text.begin() + 150, 25, 7);
  prediction.append(text);
  drafters.lookup = true;
  EXPECT_GT(speed_up(), 4);
}

TEST_F(Speculating, LookupFindsTextInAPromptThatChoicesShare) {
  make_texts(1, kVocabulary);
  std::copy_n(texts[0].begin(), prompt_length / 2, texts[0].begin() + prompt_length + 10);
  prompt.append(std::span(texts[0]).first(prompt_length));
  drafters.lookup = true;
  EXPECT_GT(speed_up(), 1.02);
}

TEST_F(Speculating, LookupRecyclesWhatTheTargetRankedButNeverWrote) {
  drafters.lookup = true;
  favourite = [](TokenId token) { return token + 1; };
  const auto count_by = [&](int step) {
    texts.assign(1, Text(full_length));
    for (int i = prompt_length - 1; i < full_length; ++i)
      texts[0][i] = step > 0 ? i : full_length + prompt_length - i;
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

TEST_F(Speculating, AModelGainsOnALongFirstPromptAndStallsNoStep) {
  set_lengths(2000, 256);
  make_texts(1, kVocabulary);
  add_model();
  EXPECT_GT(speed_up(), 1.7);
  EXPECT_LT(longest_draft, 4 * machine.seconds({1, 1}));
}

TEST_F(Speculating, AModelReadsAPromptOnceForEachTenant) {
  set_lengths(1000, 200);
  make_texts(1, kVocabulary);
  texts.push_back(texts[0]);
  FakeDraftModel& model = add_model();
  const auto rows_of_a_run = [&] {
    model.rows = 0;
    speed_up();
    return model.rows;
  };
  EXPECT_LT(rows_of_a_run(), 2 * prompt_length);
  EXPECT_LT(rows_of_a_run(), prompt_length);
  tenant = 1;
  EXPECT_GT(rows_of_a_run(), prompt_length);
}

TEST_F(Speculating, AModelLeavesLongPromptsUnreadWhenAnswersAreShort) {
  set_lengths(2000, 12);
  FakeDraftModel& model = add_model();
  for (const bool known : {true, false}) {
    has_limit = known;
    for (int request = 0; request < 10; ++request) {
      make_texts(1, kVocabulary);
      model.rows = 0;
      speed_up();
      EXPECT_GT(whole_speed_up, 0.97);
    }
    EXPECT_LT(model.rows, 200);
  }
}

TEST_F(Speculating, AModelGoesOnFromAMatchInOnePass) {
  // Each fifth token is new, and the others repeat those of the prompt.
  make_texts(1, kVocabulary);
  for (int i = prompt_length; i < full_length; ++i) {
    if (i % 5 != 0) texts[0][i] = texts[0][i % 90];
  }
  drafters.lookup = true;
  FakeDraftModel& model = add_model();
  model.accuracy = 1;
  EXPECT_GT(speed_up(), 4);
  EXPECT_LT(model.passes, 256 * 0.6) << "alone, it takes a pass for each token";
}

TEST_F(Speculating, AModelThatIsNeverRightIsReportedOnce) {
  set_lengths(1000, 256);
  add_model().accuracy = 0;
  for (int request = 0; request < 6; ++request) {
    make_texts(1, kVocabulary);
    speed_up();
  }
  ASSERT_EQ(log.size(), 1);
  EXPECT_TRUE(log[0].starts_with("warning: the draft model has guessed 0 of 24 ")) << log[0];
}

TEST_F(Speculating, AWeakModelIsNotReported) {
  add_model().accuracy = 0.3;
  for (int request = 0; request < 6; ++request) {
    make_texts(1, kVocabulary);
    speed_up();
  }
  EXPECT_TRUE(log.empty());
}

TEST_F(Speculating, DearRowsAreTakenForTheCheapOnesBehindThem) {
  machine = kTileMachine;
  make_texts(4, kVocabulary);
  add_model().relative_cost = 0.02;
  speed_up();
  rows_seen.clear();
  make_texts(4, kVocabulary);
  speed_up();
  EXPECT_GT(rows_seen[16] + rows_seen[32],
            2 * (rows_seen[17] + rows_seen[11] + rows_seen[10]) + 20);
}

/// The machine, the number of requests, the model's accuracy, and its cost with the prompts'
/// length.
class NeverLosing
    : public Speculating,
      public testing::WithParamInterface<std::tuple<Machine, int, double, std::pair<double, int>>> {
};

INSTANTIATE_TEST_SUITE_P(Everywhere, NeverLosing,
                         testing::Combine(testing::Values(kVectorMachine, kTileMachine,
                                                          kExpertMachine),
                                          testing::Values(1, 4, 16), testing::Values(0, 0.3, 1),
                                          testing::Values(std::pair(0.1, 100), std::pair(0.1, 700),
                                                          std::pair(0.45, 100))));

TEST_P(NeverLosing, StaysWithinThreePercentOfPlain) {
  const auto [given_machine, requests, accuracy, sizes] = GetParam();
  const auto [cost, prompt_tokens] = sizes;
  machine = given_machine;
  set_lengths(prompt_tokens, 256);
  // With so few tokens, lookup always finds a match, and the match means nothing.
  make_texts(requests, 40);
  drafters.lookup = true;
  FakeDraftModel& model = add_model();
  model.accuracy = accuracy;
  model.relative_cost = cost;
  speed_up();
  EXPECT_GT(whole_speed_up, 0.97);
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

}  // namespace
}  // namespace paceline
