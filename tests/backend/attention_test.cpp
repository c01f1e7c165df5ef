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

  int input_width() const { return (query + 2 * kv) * size; }
  int output_width() const { return query * size; }
  float scale() const { return 1 / std::sqrt(static_cast<float>(size)); }

  Values frequencies() const {
    Values values;
    for (int i = 0; i < size; i += 2) values.push_back(std::pow(1e4F, -1.0F * i / size));
    return values;
  }
};

/// Attention in doubles, for row `row` of one sequence.
std::vector<double> expected_attention(const Heads& heads, const Values& qkv, int row) {
  const Values frequencies = heads.frequencies();
  const int half = heads.size / 2;
  const auto head_at = [&](int position, int head) {
    return &qkv[position * heads.input_width() + head * heads.size];
  };
  const auto rotated = [&](int position, int head) {
    const float* const x = head_at(position, head);
    std::vector<double> result(heads.size);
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
    for (int position = 0; position <= row; ++position) {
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
        frequencies_(backend.load_vector(heads.frequencies())),
        rotations_(backend.make_rows(kMaxRows, heads.size)),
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
      backend_.rotations(*pass_, *frequencies_, *rotations_);
      backend_.attend(*pass_, {input_.get(), rotations_.get(), kv_.get(), 1, heads_.query,
                               heads_.scale(), output_.get()});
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

 private:
  Backend& backend_;
  Heads heads_;
  int pool_blocks_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> picks_;
  std::unique_ptr<Vector> frequencies_;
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
    {{2, 1, 16}, 270}, {{6, 2, 64}, 35}, {{2, 2, 80}, 35}, {{5, 1, 128}, 9}, {{1, 1, 256}, 35}};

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

TEST_P(Attending, GivesTheSameBitsInAnyChunksBlocksAndCompany) {
  constexpr Heads kHeads = {3, 1, 16};
  constexpr int kRows = 540;
  const Values qkv = normal_values(kRows * kHeads.input_width(), 3, 2);
  const std::vector<BlockId> blocks = shuffled_blocks(18, 2);
  std::mt19937 random(3);

  for (const KvType type : kKvTypes) {
    const Values alone = attend_alone(*backend, kHeads, type, qkv);
    PoisonedLayer layer(*backend, kHeads, type, 18);
    for (int first = 0; first < kRows;) {
      const int wanted = first > 505 || random() % 2 == 0 ? 1 + random() % 3 : 1 + random() % 70;
      const int count = std::min(kRows - first, wanted);
      const int others = static_cast<int>(random() % 4);
      Batch batch = layer.batch();
      if (others > 0)
        batch.add_sequence(std::span(blocks).last(1), 0, std::vector<TokenId>(others));
      batch.add_sequence(blocks, first, std::vector<TokenId>(count));
      Values input(others * kHeads.input_width(), std::nanf(""));
      std::ranges::copy(rows_of(qkv, kHeads.input_width(), first, count),
                        std::back_inserter(input));

      ASSERT_TRUE(same_bits(rows_of(layer.run(batch, input), kHeads.output_width(), others, count),
                            rows_of(alone, kHeads.output_width(), first, count)))
          << "type " << static_cast<int>(type) << ", " << count << " rows from " << first;
      first += count;
    }
  }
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

TEST_P(Attending, GivesAGuessTheBitsThatItWouldHaveOnceAccepted) {
  constexpr Heads kHeads = {2, 1, 48};
  constexpr int kRows = 290;
  const int width = kHeads.input_width();
  const Values qkv = normal_values(kRows * width, 4, 2);
  const std::vector<BlockId> blocks = shuffled_blocks(10, 3);
  std::mt19937 random(4);

  for (const KvType type : kKvTypes) {
    const Values alone = attend_alone(*backend, kHeads, type, qkv);
    PoisonedLayer layer(*backend, kHeads, type, 10);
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
        ASSERT_TRUE(same_bits(rows_of(result, kHeads.output_width(), row),
                              rows_of(alone, kHeads.output_width(), position)))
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

TEST_P(Attending, GivesTheSameBitsWhenThreadsShareOneSequence) {
  if (!on_cpu()) GTEST_SKIP() << "only the CPU back end has threads";
  constexpr Heads kHeads = {2, 1, 16};
  constexpr int kRows = 780;
  const Values qkv = normal_values(kRows * kHeads.input_width(), 5, 2);
  const auto one = make_backend({.threads = 1});
  const auto many = make_backend({.threads = 5, .isa = GetParam().isa});
  const std::vector<BlockId> blocks = shuffled_blocks(25, 4);

  const Values alone = attend_alone(*one, kHeads, KvType::q8, qkv);
  PoisonedLayer layer(*many, kHeads, KvType::q8, 25);
  layer.run_chunk(blocks, qkv, 0, 750);
  EXPECT_TRUE(same_bits(layer.run_chunk(blocks, qkv, 750, 30),
                        rows_of(alone, kHeads.output_width(), 750, 30)));
}

}  // namespace
}  // namespace paceline
