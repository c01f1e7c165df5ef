#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/every_backend.h"

namespace paceline {
namespace {

constexpr KvType kKvTypes[] = {KvType::f32, KvType::f16, KvType::bf16, KvType::q8};

struct Heads {
  int query;
  int kv;
  int size;
  int window = 0;
  int rotated = size;
  bool normed = false;

  static constexpr float kEpsilon = 1e-2F;

  Values query_norm() const { return normal_values(size, 11); }
  Values key_norm() const { return normal_values(size, 12); }
  int input_width() const { return (query + 2 * kv) * size; }
  int output_width() const { return query * size; }
  float scale() const { return 1 / std::sqrt(static_cast<float>(size)); }

  Values frequencies() const {
    Values values;
    for (int i = 0; i < rotated; i += 2) values.push_back(std::pow(1e4F, -1.0F * i / rotated));
    return values;
  }
};

/// Attention in doubles, for row `row` of one sequence.
std::vector<double> expected_attention(const Heads& heads, const Values& qkv, int row) {
  const Values frequencies = heads.frequencies();
  const Values norms[] = {heads.query_norm(), heads.key_norm()};
  const int half = heads.rotated / 2;
  const auto head_at = [&](int position, int head) {
    return &qkv[position * heads.input_width() + head * heads.size];
  };
  const auto rotated = [&](int position, int head) {
    std::vector<double> x(head_at(position, head), head_at(position, head) + heads.size);
    const double squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    for (int i = 0; heads.normed && i < heads.size; ++i) {
      x[i] *= norms[head >= heads.query][i] / std::sqrt(squares / heads.size + Heads::kEpsilon);
    }
    std::vector<double> result = x;
    for (int i = 0; i < half; ++i) {
      const double angle = static_cast<float>(position) * frequencies[i];
      result[i] = x[i] * std::cos(angle) - x[half + i] * std::sin(angle);
      result[half + i] = x[half + i] * std::cos(angle) + x[i] * std::sin(angle);
    }
    return result;
  };

  std::vector<double> output;
  for (int head = 0; head < heads.query; ++head) {
    const int key_head = heads.query + head / (heads.query / heads.kv);
    const std::vector<double> query = rotated(row, head);
    std::vector<double> mixed(heads.size);
    double total = 0;
    const int first = heads.window > 0 ? std::max(0, row + 1 - heads.window) : 0;
    for (int position = first; position <= row; ++position) {
      const std::vector<double> key = rotated(position, key_head);
      const double weight = std::exp(
          heads.scale() * std::inner_product(query.begin(), query.end(), key.begin(), 0.0));
      total += weight;
      for (int i = 0; i < heads.size; ++i)
        mixed[i] += weight * head_at(position, key_head + heads.kv)[i];
    }
    for (const double value : mixed) output.push_back(value / total);
  }
  return output;
}

/// One attention layer over a pool whose every slot, scratch too, starts out holding NaN.
class PoisonedLayer {
 public:
  static constexpr int kMaxRows = 64 * kBlockTokens;

  PoisonedLayer(Backend& backend, Heads heads, KvType type, int pool_blocks)
      : backend_(backend),
        heads_(heads),
        pool_blocks_(pool_blocks),
        kv_(backend.make_kv_store({type, 2, heads.kv, heads.size, pool_blocks + 2})),
        pass_(backend.make_pass({kMaxRows, kMaxRows})),
        picks_(backend.make_picks()),
        frequencies_(heads.rotated > 0 ? backend.load_vector(heads.frequencies()) : nullptr),
        query_norm_(heads.normed ? backend.load_vector(heads.query_norm()) : nullptr),
        key_norm_(heads.normed ? backend.load_vector(heads.key_norm()) : nullptr),
        rotations_(heads.rotated > 0 ? backend.make_rows(kMaxRows, heads.rotated) : nullptr),
        input_(backend.make_rows(kMaxRows, heads.input_width())),
        output_(backend.make_rows(kMaxRows, heads.output_width())) {
    Batch all = batch();
    all.add_sequence(std::vector<BlockId>{0}, 0, std::vector<TokenId>(kBlockTokens));
    run(all, Values(kBlockTokens * heads.input_width(), std::nanf("")));
    std::vector<SlotCopy> copies;
    for (int block = 1; block < pool_blocks + 2; ++block) {
      copies.push_back({0, block * kBlockTokens, kBlockTokens});
    }
    copy(copies);
  }

  Batch batch() const { return Batch(pool_blocks_); }
  void copy(std::span<const SlotCopy> copies) { backend_.copy_kv(*kv_, copies); }

  Values run(const Batch& batch, std::span<const float> qkv) {
    backend_.write_rows(*input_, qkv);
    backend_.run(*pass_, batch, *picks_, [&] {
      if (rotations_) backend_.rotations(*pass_, *frequencies_, *rotations_);
      const auto heads_from = [&](int first, const Vector* norm) {
        return ProjectedHeads{input_.get(), first, rotations_.get(), norm, Heads::kEpsilon};
      };
      const KvWrite write{heads_from(heads_.query, key_norm_.get()), {kv_.get(), 1}};
      if (stores_apart || only_stores) backend_.store_kv(*pass_, write);
      if (only_stores) return;
      backend_.attend(*pass_,
                      {heads_from(0, query_norm_.get()), heads_.query, write.cache, heads_.scale(),
                       heads_.window, output_.get(), stores_apart ? nullptr : &write});
    });
    Values result(batch.row_count() * heads_.output_width());
    backend_.read_rows(*output_, result);
    return result;
  }

  /// Runs `count` rows of the sequence `qkv`, from `first` on.
  Values run_chunk(std::span<const BlockId> blocks, const Values& qkv, int first, int count) {
    Batch chunk = batch();
    chunk.add_sequence(blocks, first, std::vector<TokenId>(count));
    return run(chunk, rows_of(qkv, heads_.input_width(), first, count));
  }

  bool stores_apart = false;
  bool only_stores = false;

 private:
  Backend& backend_;
  Heads heads_;
  int pool_blocks_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> picks_;
  std::unique_ptr<Vector> frequencies_;
  std::unique_ptr<Vector> query_norm_;
  std::unique_ptr<Vector> key_norm_;
  std::unique_ptr<Rows> rotations_;
  std::unique_ptr<Rows> input_;
  std::unique_ptr<Rows> output_;
};

std::vector<BlockId> shuffled_blocks(int count, unsigned seed) {
  std::vector<BlockId> blocks(count);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, std::mt19937(seed));
  return blocks;
}

Values attend_alone(Backend& backend, Heads heads, KvType type, const Values& qkv) {
  const int rows = static_cast<int>(qkv.size()) / heads.input_width();
  const int blocks = rows / kBlockTokens + 1;
  return PoisonedLayer(backend, heads, type, blocks)
      .run_chunk(shuffled_blocks(blocks, 1), qkv, 0, rows);
}

struct Sample {
  Heads heads;
  int rows;
};
constexpr Sample kSamples[] = {
    {{2, 1, 16}, 270},     {{6, 2, 64}, 35},    {{2, 2, 80}, 35},
    {{5, 1, 128}, 9},      {{1, 1, 256}, 35},   {{2, 1, 512}, 35},
    {{2, 1, 16, 37}, 310}, {{2, 1, 16, 1}, 35}, {{2, 1, 24, 0, 10, true}, 35},
    {{2, 2, 40, 0, 0}, 9}};

using Attending = BackendTest;
FOR_EVERY_BACKEND(Attending);

TEST_P(Attending, MatchesTheFormula) {
  constexpr double kTolerances[] = {1e-5, 2e-3, 1.5e-2, 2.5e-2};
  for (const auto [heads, rows] : kSamples) {
    const Values qkv = normal_values(rows * heads.input_width(), 1);
    for (const KvType type : kKvTypes) {
      const Values result = attend_alone(*backend, heads, type, qkv);
      for (const int row : {0, 1, rows / 2, rows - 1}) {
        EXPECT_LT(relative_error(rows_of(result, heads.output_width(), row),
                                 expected_attention(heads, qkv, row)),
                  kTolerances[static_cast<int>(type)])
            << "type " << static_cast<int>(type) << ", head size " << heads.size << ", row " << row;
      }
    }
  }
}

TEST_P(Attending, GivesTheBitsOfTheReferenceOnAnyProcessor) {
  if (!on_cpu()) GTEST_SKIP() << "only processors promise the reference's bits";
  const auto reference = make_reference();
  for (const auto [heads, rows] : kSamples) {
    const Values qkv = normal_values(rows * heads.input_width(), 2, 4);
    for (const KvType type : kKvTypes) {
      EXPECT_TRUE(same_bits(attend_alone(*backend, heads, type, qkv),
                            attend_alone(*reference, heads, type, qkv)));
    }
  }
}

TEST_P(Attending, GivesManyQueriesOnWholeSegmentsTheBitsOfAFew) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end has segments";
  constexpr int kCached = 520;
  constexpr int kRows = 7;
  const std::vector<BlockId> blocks = shuffled_blocks(17, 4);
  for (const Heads heads : {Heads{3, 1, 96}, Heads{5, 1, 576}, Heads{7, 1, 24, 272}}) {
    const Values qkv = normal_values((kCached + kRows) * heads.input_width(), 8, 2);
    PoisonedLayer layer(*backend, heads, KvType::q8, 17);
    layer.only_stores = true;
    layer.run_chunk(blocks, qkv, 0, kCached);
    layer.only_stores = false;
    const Values together = layer.run_chunk(blocks, qkv, kCached, kRows);
    for (const int row : {0, kRows - 1}) {
      EXPECT_TRUE(same_bits(layer.run_chunk(blocks, qkv, kCached + row, 1),
                            rows_of(together, heads.output_width(), row)))
          << heads.size;
    }
  }
}

TEST_P(Attending, GivesTheSameBitsWhenStoringIsAnOperationOfItsOwn) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end stores apart";
  constexpr Heads kHeads = {6, 2, 24, 0, 10, true};
  const Values qkv = normal_values(70 * kHeads.input_width(), 7);
  for (const int rows : {1, 70}) {
    PoisonedLayer layer(*backend, kHeads, KvType::q8, 3);
    layer.stores_apart = true;
    EXPECT_TRUE(same_bits(
        layer.run_chunk(shuffled_blocks(3, 1), qkv, 0, rows),
        rows_of(attend_alone(*backend, kHeads, KvType::q8, qkv), kHeads.output_width(), 0, rows)));
  }
}

void expect_same_bits_in_chunks(Backend& backend, const Heads& heads) {
  constexpr int kRows = 540;
  const Values qkv = normal_values(kRows * heads.input_width(), 3, 2);
  const std::vector<BlockId> blocks = shuffled_blocks(18, 2);
  std::mt19937 random(3);

  for (const KvType type : kKvTypes) {
    const Values alone = attend_alone(backend, heads, type, qkv);
    PoisonedLayer layer(backend, heads, type, 18);
    for (int first = 0; first < kRows;) {
      const int wanted = first > 505 || random() % 2 == 0 ? 1 + random() % 3 : 1 + random() % 70;
      const int count = std::min(kRows - first, wanted);
      const int others = static_cast<int>(random() % 4);
      Batch batch = layer.batch();
      if (others > 0)
        batch.add_sequence(std::span(blocks).last(1), 0, std::vector<TokenId>(others));
      batch.add_sequence(blocks, first, std::vector<TokenId>(count));
      Values input(others * heads.input_width(), std::nanf(""));
      std::ranges::copy(rows_of(qkv, heads.input_width(), first, count), std::back_inserter(input));

      ASSERT_TRUE(same_bits(rows_of(layer.run(batch, input), heads.output_width(), others, count),
                            rows_of(alone, heads.output_width(), first, count)))
          << "type " << static_cast<int>(type) << ", " << count << " rows from " << first;
      first += count;
    }
  }
}

TEST_P(Attending, GivesTheSameBitsInAnyChunksBlocksAndCompany) {
  expect_same_bits_in_chunks(*backend, {3, 1, 16});
}

/// Hangs a path of `depth` true rows after `root`, with rows of NaN as decoys all over the tree.
/// Returns the rows of the path.
std::vector<int> add_path_among_decoys(Batch& batch, int root, int depth, std::mt19937& random) {
  std::vector<int> path;
  while (std::ssize(path) < depth) {
    for (unsigned decoys = random() % 4; decoys > 0; --decoys) {
      batch.add_draft(0, root + static_cast<int>(random() % (batch.row_count() - root)));
    }
    path.push_back(batch.add_draft(0, path.empty() ? root : path.back()));
  }
  return path;
}

void expect_same_bits_as_guesses(Backend& backend, const Heads& heads) {
  constexpr int kRows = 290;
  const int width = heads.input_width();
  const Values qkv = normal_values(kRows * width, 4, 2);
  const std::vector<BlockId> blocks = shuffled_blocks(10, 3);
  std::mt19937 random(4);

  for (const KvType type : kKvTypes) {
    const Values alone = attend_alone(backend, heads, type, qkv);
    PoisonedLayer layer(backend, heads, type, 10);
    for (int first = 0; first + 18 < kRows;) {
      const int known = 1 + static_cast<int>(random() % 3);
      Batch batch = layer.batch();
      const int root = batch.add_sequence(blocks, first, std::vector<TokenId>(known));
      std::vector<int> rows(known);
      std::iota(rows.begin(), rows.end(), 0);
      const std::vector<int> path = add_path_among_decoys(batch, root, 1 + random() % 14, random);
      rows.insert(rows.end(), path.begin(), path.end());

      Values input(batch.row_count() * width, std::nanf(""));
      for (const int row : rows) {
        std::ranges::copy(rows_of(qkv, width, batch.rows()[row].position), &input[row * width]);
      }
      const Values result = layer.run(batch, input);
      for (const int row : rows) {
        const int position = batch.rows()[row].position;
        ASSERT_TRUE(same_bits(rows_of(result, heads.output_width(), row),
                              rows_of(alone, heads.output_width(), position)))
            << "type " << static_cast<int>(type) << ", position " << position;
      }

      std::vector<SlotCopy> commits;
      commits.reserve(path.size());
      for (const int row : path) {
        commits.push_back({batch.rows()[row].slot, slot_of(blocks, batch.rows()[row].position)});
      }
      layer.copy(commits);
      first += static_cast<int>(rows.size());
    }
  }
}

TEST_P(Attending, GivesAGuessTheBitsThatItWouldHaveOnceAccepted) {
  expect_same_bits_as_guesses(*backend, {2, 1, 48});
}

TEST_P(Attending, GivesTheSameBitsThroughAWindow) {
  expect_same_bits_in_chunks(*backend, {3, 1, 16, 45});
  // The first window is shorter than a path of guesses.
  for (const int window : {5, 45}) expect_same_bits_as_guesses(*backend, {1, 1, 16, window});
}

TEST_P(Attending, ForgetsEvenNanOnceItLeavesTheWindow) {
  constexpr Heads kHeads = {1, 1, 16, 20};
  const int width = kHeads.output_width();
  const Values qkv = normal_values(70 * kHeads.input_width(), 6);
  Values spoiled = qkv;
  std::fill_n(&spoiled[34 * kHeads.input_width()], kHeads.input_width(), std::nanf(""));
  for (const KvType type : kKvTypes) {
    const Values result = attend_alone(*backend, kHeads, type, spoiled);
    EXPECT_TRUE(std::isnan(result[53 * width]));
    EXPECT_TRUE(same_bits(rows_of(result, width, 54, 16),
                          rows_of(attend_alone(*backend, kHeads, type, qkv), width, 54, 16)));
  }
}

TEST_P(Attending, GivesTheSameBitsWhenThreadsShareOneSequence) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end has threads";
  const auto one = make_backend({.threads = 1});
  const auto many = make_backend({.threads = 5, .isa = GetParam().isa});
  const std::vector<BlockId> blocks = shuffled_blocks(25, 4);

  // Among the last 30 rows, the window leaves the first segment.
  for (const Heads heads : {Heads{2, 1, 16}, Heads{1, 1, 16, 505}}) {
    const Values qkv = normal_values(780 * heads.input_width(), 5, 2);
    const Values alone = attend_alone(*one, heads, KvType::q8, qkv);
    PoisonedLayer layer(*many, heads, KvType::q8, 25);
    layer.run_chunk(blocks, qkv, 0, 750);
    EXPECT_TRUE(same_bits(layer.run_chunk(blocks, qkv, 750, 30),
                          rows_of(alone, heads.output_width(), 750, 30)));
  }
}

}  // namespace
}  // namespace paceline
