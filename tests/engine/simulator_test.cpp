// Runs the real scheduler, cache and engine through seeded random workloads, and holds every
// request to its solo run. To replay a failure:
//
//     PACELINE_SIM_FIRST=1234 PACELINE_SIM_SEEDS=1 engine_test --gtest_filter='Simulator.*'

#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <stdexcept>

#include "disk/block_store.h"
#include "engine/rig.h"

namespace paceline::test {
namespace {

constexpr int kQuickSeeds = 150;
constexpr int kSimVocabulary = 12;
constexpr TokenId kSimEos = 0;
constexpr const char* kKindNames[] = {"full", "window", "state"};

/// The standard library's distributions differ between implementations, and a seed must not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(mix_bits(seed)) {}

  int between(int low, int high) {
    return low + static_cast<int>(mix_bits(state_ += kGoldenGamma) % (high - low + 1));
  }
  bool one_in(int times) { return between(1, times) == 1; }
  template <class T>
  T among(std::initializer_list<T> values) {
    return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
  }
  TokenId token() { return between(1, kSimVocabulary - 1); }

 private:
  std::uint64_t state_;
};

/// How often the paths that matter were taken, so that a simulation cannot pass by avoiding them.
using Coverage = std::map<std::string, std::int64_t>;

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed) : dice_(seed) {
    design_ = random_design();
    stem_.resize(design_.pool_tokens);
    for (TokenId& token : stem_) token = dice_.token();
    for (int count = dice_.between(1, 10); count > 0; --count) add_client();
  }

  /// Gives the run a store of prefixes, which an earlier engine has filled and which has lost some.
  void keep_prefixes_in(const std::filesystem::path& folder) {
    for (CacheGroup& group : design_.groups) group.block_bytes *= FakeGroup::kBlockBytes;
    design_.options.max_cached_bytes *= FakeGroup::kBlockBytes;
    design_.options.prefix_cache = true;
    const std::uint64_t most_bytes = dice_.among({3, 8, 1000}) * disk::BlockFiles::size_for(1);
    const auto open = [&] {
      return std::make_shared<disk::BlockStore>(folder, most_bytes, nullptr);
    };
    {
      Design earlier = design_;
      earlier.options.prefix_store = open();
      earlier.options.max_cached_bytes = std::numeric_limits<std::size_t>::max();
      Rig rig(earlier);
      for (const Client& client : clients_) {
        if (dice_.one_in(2)) rig.run(client.request);
      }
    }
    design_.options.prefix_store = open();
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
      if (file.is_regular_file() && dice_.one_in(10)) resize_file(file.path(), 1);
    }
  }

  void run(Coverage& coverage) {
    Design drafted = design_;
    if (!dice_.one_in(3))
      drafted.guesser = [this](const SequenceView& view) { return guess(view); };
    Rig rig(drafted);
    const bool flaky = dice_.one_in(12);
    allocations_fail_ = dice_.one_in(4);
    rig.model.before_call = [&] {
      rig.now += dice_.among({0.001, 0.01, 0.2});
      if (flaky && dice_.one_in(150)) throw Error(ErrorKind::device, kDeviceFault);
    };
    ASSERT_NO_FATAL_FAILURE(drive(rig));

    EXPECT_EQ(rig.memory().held(), 0);
    EXPECT_TRUE(rig.memory().cached() > 0 || rig.engine.cache().index().size() == 0);
    EXPECT_THAT(rig.drafter().open, testing::IsEmpty());
    std::int64_t generated = 0;
    for (Client& client : clients_) {
      SCOPED_TRACE("request " + std::to_string(*client.request.params.seed));
      check(client);
      coverage["failed allocations"] += is_own_failure(client.handle->result()) ? 1 : 0;
      for (const Choice& choice : client.handle->result().choices) {
        generated += std::ssize(choice.token_ids);
        ++coverage[(client.request.params.num_beams > 1 ? "beams " : "") +
                   std::string(to_string(choice.finish))];
      }
    }
    const EngineStats stats = rig.engine.stats();
    EXPECT_EQ(stats.generated_tokens, generated);
    const std::string kind = kKindNames[static_cast<int>(design_.groups.back().kind)];
    coverage[kind + " preemptions"] += stats.preemptions;
    coverage[kind + " cached"] += stats.cached_tokens;
    coverage[kind + " accepted"] += stats.accepted_tokens;
    coverage[kind + " multi-step"] += stats.steps > rig.model.reads ? 1 : 0;
    coverage[kind + " restored"] += rig.model.restored_blocks;
    coverage["replays"] += rig.model.replays;
    coverage["discards"] += rig.model.discards;
  }

 private:
  static constexpr const char* kDeviceFault = "the device fell off the bus";

  struct Client {
    Request request;
    int arrives = 0;
    int cancels = -1;
    bool ran_short = false;  ///< A failed allocation ended it.
    Result roomy;            ///< Alone, with memory to spare.
    Result alone;            ///< Alone in the simulation's pool.
    std::optional<RequestHandle> handle;
  };

  Groups random_groups() {
    if (dice_.one_in(3)) return {{}};
    const auto bytes = [&] { return dice_.among<std::size_t>({1, 1, 2, 5}); };
    Groups groups = {{.block_bytes = bytes()}};
    const bool has_state = dice_.one_in(2);
    for (int count = dice_.between(has_state ? 0 : 1, has_state ? 1 : 2); count > 0; --count) {
      groups.push_back({CacheGroup::Kind::window, bytes(), dice_.among({1, 5, 32, 33, 70})});
    }
    if (has_state) groups.push_back({CacheGroup::Kind::state, bytes()});
    return groups;
  }

  Design random_design() {
    const bool poisoned = dice_.one_in(6);
    const std::uint64_t eos_every = dice_.among({4, 20, 200});
    Design design{.groups = random_groups(),
                  .vocabulary = kSimVocabulary,
                  .pool_tokens = dice_.among({1, 2, 3, 4, 6, 8, 12, 40}) * kBlockTokens,
                  .rows = dice_.among({1, 3, 8, 33, 64, 200}),
                  .context = dice_.among({70, 150, 400})};
    design.script = [=](const Context& context, std::span<float> logits) {
      hashed_logits(context, logits);
      logits[kSimEos] += context.hash % eos_every == 0 ? 2 : -9;
      if (poisoned && context.hash % 401 == 1) logits[3] = std::numeric_limits<float>::quiet_NaN();
    };
    design.logit_rows = std::min(design.rows, dice_.among({1, 5, 64, 64}));
    design.options = {.defaults = {.eos_tokens = {kSimEos}},
                      .max_seqs = dice_.among({1, 2, 4, 16, 16}),
                      .prefix_cache = !dice_.one_in(4),
                      .max_cached_bytes = dice_.among<std::size_t>({0, 2, 9, 1000, 1000}),
                      .steps_per_schedule = dice_.among({1, 1, 3, 8, 40})};
    return design;
  }

  SamplingParams random_params() {
    SamplingParams params{.max_tokens = dice_.among({1, 5, 40, 70, 130}), .seed = clients_.size()};
    params.ignore_eos = dice_.one_in(3);
    if (dice_.one_in(2)) params.logprobs = dice_.between(0, 3);
    if (dice_.one_in(6)) params.prompt_logprobs = dice_.between(0, 2);
    if (dice_.one_in(8)) params.min_tokens = dice_.between(0, *params.max_tokens);
    if (dice_.one_in(8)) params.repetition_penalty = 1.3F;
    if (dice_.one_in(8)) params.frequency_penalty = 0.05F;
    if (dice_.one_in(8)) params.logit_bias[dice_.token()] = 1;
    if (dice_.one_in(10)) params.no_repeat_ngram_size = 4;
    if (dice_.one_in(10)) params.stop_token_ids = {dice_.token()};
    if (dice_.one_in(5)) {
      params.stop = {{static_cast<char>(dice_.token()), static_cast<char>(dice_.token())}};
    }
    if (dice_.one_in(4)) {
      params.num_beam_groups = dice_.among({1, 1, 2});
      params.num_beams = params.num_beam_groups * dice_.between(2, 3);
      params.diversity_penalty = params.num_beam_groups > 1 ? 0.5F : 0;
      params.n = dice_.between(1, params.num_beams);
      params.length_penalty = dice_.among({0.F, 1.F, 2.F});
      params.early_stopping = static_cast<EarlyStopping>(dice_.between(0, 2));
      return params;
    }
    params.n = dice_.among({1, 1, 1, 2, 4});
    params.temperature = dice_.among({0.F, 0.7F, 1.F});
    params.top_k = dice_.among({0, 3});
    if (dice_.one_in(8)) params.draft_tokens = 0;
    if (params.min_tokens == 0 && dice_.one_in(20)) params.max_tokens = 0;
    return params;
  }

  // Prompts share a stem, or carry on from an earlier answer, so that the prefix cache has work.
  Tokens random_prompt() {
    Tokens prompt = stem_;
    if (!clients_.empty() && dice_.one_in(3)) {
      const Result& earlier = clients_.back().roomy;
      prompt = earlier.prompt_token_ids;
      prompt.insert(prompt.end(), earlier.choices[0].token_ids.begin(),
                    earlier.choices[0].token_ids.end());
    }
    const int longest = std::min({design_.pool_tokens, design_.context - 1, 140});
    const int length = std::min(dice_.one_in(3) ? 32 * dice_.between(1, 3) + dice_.between(-1, 1)
                                                : dice_.between(1, longest),
                                longest);
    prompt.resize(std::min<std::size_t>(prompt.size(), dice_.between(0, 3 * length)));
    while (std::ssize(prompt) < length) prompt.push_back(dice_.token());
    prompt.resize(length);
    return prompt;
  }

  void add_client() {
    Client client{.request = {.prompt = random_prompt(), .params = random_params()}};
    client.request.call_id = dice_.among({0, 1, 1, 2});
    if (dice_.one_in(6)) client.request.cache_salt = "salt";
    client.arrives = dice_.one_in(2) ? 0 : dice_.between(0, 80);
    if (dice_.one_in(7)) client.cancels = client.arrives + dice_.between(0, 40);

    Design solo{.script = design_.script,
                .groups = design_.groups,
                .vocabulary = kSimVocabulary,
                .context = design_.context,
                .options = {.defaults = design_.options.defaults}};
    client.roomy = Rig(solo).run(client.request);
    solo.pool_tokens = design_.pool_tokens;
    client.alone = Rig(solo).run(client.request);
    clients_.push_back(std::move(client));
  }

  // The true continuation for a while, with wrong siblings and wrong descendants around it.
  Tree guess(const SequenceView& view) {
    const Tokens& truth =
        clients_.at(view.noise.seed).roomy.choices.at(view.noise.choice).token_ids;
    Tree tree;
    const auto add = [&](TokenId token, int parent) {
      const auto twin = std::ranges::find_if(tree, [&](const DraftNode& node) {
        return node.token == token && node.parent == parent;
      });
      const auto index = static_cast<int>(twin - tree.begin());
      if (twin == tree.end()) tree.push_back({token, parent});
      return index;
    };
    int parent = -1;
    const std::size_t end = view.noise.position + dice_.among({0, 0, 1, 3, 7, kMaxDraftDepth});
    for (std::size_t at = view.noise.position; at < std::min(end, truth.size()); ++at) {
      if (dice_.one_in(3)) add(dice_.token(), dice_.between(-1, static_cast<int>(tree.size()) - 1));
      parent = add(dice_.one_in(12) ? dice_.token() : truth[at], parent);
    }
    return tree;
  }

  void drive(Rig& rig) {
    const CacheMemory& memory = rig.memory();
    bool busy = true;
    for (int step = 0; busy || step <= 120; ++step) {
      ASSERT_LT(step, 50000) << "the engine is stuck";
      for (Client& client : clients_) {
        if (step == client.arrives) client.handle = rig.engine.submit(client.request);
        if (step == client.cancels) client.handle->cancel();
      }
      busy = allocations_fail_ && dice_.one_in(6) ? step_failing(rig) : rig.engine.step();
      ASSERT_LE(memory.cached() + memory.held(), memory.total());
      ASSERT_LE(memory.cached(),
                design_.options.prefix_cache ? design_.options.max_cached_bytes : 0);
      ASSERT_LE(rig.engine.stats().running_requests, design_.options.max_seqs);
    }
  }

  static bool is_own_failure(const Result& result) {
    return result.error.starts_with("this request could not go on");
  }

  // Fails one of the step's allocations, or now and then all from that one on.
  bool step_failing(Rig& rig) {
    std::vector<Client*> open;
    for (Client& client : clients_) {
      if (client.handle && !client.handle->wait_for({})) open.push_back(&client);
    }
    allocations = {.next_failure = dice_.between(0, dice_.among({10, 40, 200})),
                   .keep_failing = dice_.one_in(10)};
    const bool busy = [&] {
      const WatchAllocations watch(true);
      return rig.engine.step();
    }();

    int victims = 0;
    for (Client* client : open) {
      if (!allocations.has_failed() || !client->handle->wait_for({})) continue;
      const Result& result = client->handle->result();
      // Only the list of blocks to discard belongs to the whole pass, and a flat cache has none.
      const bool in_the_pass = result.error == "std::bad_alloc" && design_.groups.size() > 1;
      const bool with_all = allocations.keep_failing && result.error == "out of memory";
      client->ran_short = is_own_failure(result) || in_the_pass || with_all;
      victims += is_own_failure(result) ? 1 : 0;
    }
    EXPECT_LE(victims, 1);
    return busy;
  }

  static void check(Client& client) {
    ASSERT_TRUE(client.handle->wait_for({}));
    const Result& result = client.handle->result();
    const std::vector<Choice> pieces = join_pieces(*client.handle);
    ASSERT_EQ(pieces.size(), result.choices.size());
    for (std::size_t i = 0; i < pieces.size(); ++i) expect_same(pieces[i], result.choices[i]);

    const auto any_ends = [](const Result& ended, FinishDetail reason) {
      return std::ranges::count(ended.choices, reason, &Choice::finish) > 0;
    };
    const SamplingParams& params = client.request.params;
    const bool cancelled = any_ends(result, FinishDetail::cancelled);
    EXPECT_TRUE(!cancelled || client.cancels >= 0);
    EXPECT_EQ(any_ends(result, FinishDetail::error), !result.error.empty());
    // When one choice fails, how far its siblings have got is a matter of timing.
    const bool siblings_cut = params.n > 1 && params.num_beams == 1 && !client.alone.error.empty();
    const bool interrupted =
        cancelled || client.ran_short || result.error == kDeviceFault || siblings_cut;
    // Beams whose rows are split over steps may get by with fewer blocks than they need at once.
    const bool may_get_further =
        params.num_beams > 1 && any_ends(client.alone, FinishDetail::out_of_memory);
    if (!interrupted && !may_get_further) expect_same(result, client.alone);
    if (!interrupted && !any_ends(result, FinishDetail::out_of_memory)) {
      expect_same(result, client.roomy);
    }
    ASSERT_EQ(std::ssize(result.choices), params.n);
    if (params.num_beams > 1 || !client.roomy.error.empty()) return;
    for (int i = 0; i < params.n; ++i) expect_prefix(result.choices[i], client.roomy.choices[i]);
  }

  Dice dice_;
  Design design_;
  bool allocations_fail_ = false;
  Tokens stem_;
  std::vector<Client> clients_;  ///< A request's seed is its index.
};

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

TEST(Simulator, EveryRequestGetsItsSoloRun) {
  const std::uint64_t first = from_environment("PACELINE_SIM_FIRST", 0);
  const std::uint64_t count = from_environment("PACELINE_SIM_SEEDS", kQuickSeeds);
  Coverage coverage;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Simulation(seed).run(coverage);
    ASSERT_FALSE(HasFailure()) << "replay with PACELINE_SIM_FIRST=" << seed;
  }
  if (count < kQuickSeeds) return;
  for (const char* path :
       {"eos", "stop_string", "stop_token", "max_tokens", "context_full", "out_of_memory",
        "cancelled", "error", "beams eos", "beams max_tokens", "beams out_of_memory",
        "beams cancelled", "replays", "discards", "failed allocations"}) {
    EXPECT_GT(coverage[path], 0) << path;
  }
  for (const std::string kind : kKindNames) {
    for (const char* path : {" preemptions", " cached", " accepted", " multi-step"}) {
      EXPECT_GT(coverage[kind + path], 0) << kind << path;
    }
  }
}

// When a read ends is up to the store's threads, so a failure here may take several tries to
// replay.
TEST(Simulator, PrefixesFromDiskChangeNoRun) {
  constexpr int kDiskSeeds = 40;
  const std::uint64_t first = from_environment("PACELINE_SIM_FIRST", 0);
  const std::uint64_t count = from_environment("PACELINE_SIM_SEEDS", kDiskSeeds);
  std::string folder = testing::TempDir() + "prefixes-XXXXXX";
  ASSERT_NE(::mkdtemp(folder.data()), nullptr);
  Coverage coverage;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    {
      Simulation simulation(seed);
      simulation.keep_prefixes_in(folder);
      simulation.run(coverage);
    }
    std::filesystem::remove_all(folder);
    ASSERT_FALSE(HasFailure()) << "replay with PACELINE_SIM_FIRST=" << seed;
  }
  for (const std::string kind : kKindNames) {
    EXPECT_TRUE(count < kDiskSeeds || coverage[kind + " restored"] > 0) << kind;
  }
}

}  // namespace
}  // namespace paceline::test
