#include "backend/cpu/attention.h"

#include <limits>

#include "backend/cpu/kv_store.h"
#include "backend/portable_math.h"

namespace paceline::cpu {

/// One layer's operands, and what a task does with them.
class PagedAttention::Layer {
 public:
  Layer(const Batch& batch, const Attention& attention, const Kernels& kernels)
      : batch_(batch),
        attention_(attention),
        store_(on_cpu(*attention.cache.store)),
        kernels_(kernels.of(store_.shape().type)),
        scale_(kernels.scale) {}

  int heads() const { return store_.shape().heads; }
  int group() const { return attention_.query_heads / heads(); }
  int window() const { return attention_.window > 0 ? attention_.window : kNoWindow; }
  static int tiles(const Task& task) { return divide_up(task.queries, kTileRows); }

  void store(const Task& task) const {
    const HeadCache cache = cache_of(task.head);
    const ProjectedHeads& keys = attention_.write->keys;
    ProjectedHeads values = keys;
    values.first_head += heads();
    values.norm = attention_.write->value_norm;
    const auto [first_row, end_row] = rows_to_store(task);
    for (int row = first_row; row < end_row; ++row) {
      NormedHead key;
      NormedHead value;
      kernels_.store(normed(keys, row, task.head, key), normed(values, row, task.head, value),
                     rotation(keys, row), cache, slot(row));
    }
  }

  // These two start to fetch what `store` and `load_queries` will need. They are inlined for the
  // reason that generic/prelude.h gives.

  [[gnu::always_inline]] void fetch_to_store(const Task& task) const {
    const auto [first_row, end_row] = rows_to_store(task);
    for (int row = first_row; row < end_row; ++row) {
      fetch_input(attention_.write->keys, row, task.head);
      fetch_input(attention_.write->keys, row, heads() + task.head);
    }
  }

  [[gnu::always_inline]] void fetch_queries(const Task& task) const {
    for (int query = 0; query < task.queries; ++query) {
      const auto [row, head] = locate(task, query);
      fetch_input(attention_.queries, row, head);
    }
  }

  void load_queries(const Task& task, QueryTile* tiles) const {
    const HeadCache cache = cache_of(task.head);
    const int known = batch_.sequences()[task.sequence].length();
    for (int query = 0; query < task.queries; ++query) {
      QueryTile& tile = tiles[query / kTileRows];
      tile.count = query % kTileRows;
      const auto [row, head] = locate(task, query);
      const auto rows = batch_.rows();
      tile.lengths[tile.count] = rows[row].position + 1;
      for (int node = row; rows[node].position >= known; node = rows[node].parent) {
        tile.guesses[tile.count][rows[node].position - known] = slot(node);
      }
      NormedHead buffer;
      kernels_.add_query(normed(attention_.queries, row, head, buffer),
                         rotation(attention_.queries, row), scale_at(rows[row].position), cache,
                         tile);
    }
  }

  /// `segment` is counted from the task's first. What comes after it is fetched meanwhile.
  void mix(const Task& task, const Task& next_task, const QueryTile* queries, int segment,
           Mixture* mixtures) const {
    const bool last = segment + 1 == task.segments;
    const Task& next = last ? next_task : task;
    const Batch::Sequence& next_sequence = batch_.sequences()[next.sequence];
    const BlockId* const next_blocks = blocks_of(next_sequence);
    const int first_block = next.start_of(last ? 0 : segment + 1) / kBlockTokens;
    const int last_block = (next_sequence.length() - 1) / kBlockTokens;
    const HeadCache next_cache = cache_of(next.head);
    const std::byte* ahead[kSegmentTokens / kBlockTokens];
    for (int i = 0; i < std::ssize(ahead); ++i) {
      ahead[i] = next_cache.keys(next_blocks[std::min(first_block + i, last_block)]);
    }

    const Batch::Sequence& sequence = batch_.sequences()[task.sequence];
    SegmentJob job{.queries = queries,
                   .cache = cache_of(task.head),
                   .blocks = blocks_of(sequence),
                   .known = sequence.length(),
                   .start = task.start_of(segment),
                   .window = window(),
                   .ahead = ahead};
    if (kernels_.mix_whole_segment != nullptr && task.queries >= MatrixKernels::kManyRows &&
        job.start >= task.shared_start && job.start + kSegmentTokens <= task.shared_end) {
      return kernels_.mix_whole_segment(job, tiles(task), mixtures);
    }
    for (int tile = 0; tile < tiles(task); ++tile, ++job.queries)
      kernels_.mix_segment(job, mixtures[tile]);
  }

  void merge(const Task& task, Mixture* totals, const Mixture* next) const {
    for (int tile = 0; tile < tiles(task); ++tile) {
      const int count = std::min(kTileRows, task.queries - tile * kTileRows);
      kernels_.merge(totals[tile], next[tile], count, cache_of(task.head).width);
    }
  }

  void finish(const Task& task, const Mixture* totals) const {
    const float* const sinks = data_or_null(attention_.sinks);
    const HeadCache cache = cache_of(task.head);
    for (int query = 0; query < task.queries; ++query) {
      const auto [row, head] = locate(task, query);
      const int column = head * cache.size;
      kernels_.finish(totals[query / kTileRows], query % kTileRows,
                      sinks == nullptr ? nullptr : sinks + head, cache,
                      on_cpu(*attention_.output).row(row) + column);
    }
  }

 private:
  static constexpr int kNoWindow = std::numeric_limits<int>::max() / 2;
  /// The kernels read up to a vector past a head.
  using NormedHead = float[kMaxHeadSize + kLanes];

  static Rotation rotation(const ProjectedHeads& heads, int row) {
    if (heads.rotations == nullptr) return {nullptr, 0};
    const CpuRows& rotations = on_cpu(*heads.rotations);
    return {rotations.row(row), rotations.width() / 2};
  }

  const float* normed(const ProjectedHeads& heads, int row, int head, float* buffer) const {
    if (heads.norm == nullptr) return input(heads, row, head);
    scale_({.input = input(heads, row, head),
            .width = store_.shape().head_size,
            .norm = on_cpu(*heads.norm).data(),
            .norm_epsilon = heads.norm_epsilon,
            .factor = 1,
            .output = buffer});
    return buffer;
  }

  float scale_at(int position) const {
    const auto [rate, period] = attention_.growth;
    if (rate == 0) return attention_.scale;
    const int periods = position / period;
    return attention_.scale * static_cast<float>(1 + rate * portable_log(1 + periods));
  }

  HeadCache cache_of(int head) const { return store_.head(attention_.cache.layer, head); }
  Slot slot(int row) const { return batch_.slot(row, attention_.cache.group); }
  const BlockId* blocks_of(const Batch::Sequence& sequence) const {
    return &batch_.blocks(attention_.cache.group)[sequence.first_block];
  }

  const float* input(const ProjectedHeads& heads, int row, int head) const {
    const int column = (heads.first_head + head) * store_.shape().head_size;
    return on_cpu(*heads.rows).row(row) + column;
  }

  [[gnu::always_inline]] void fetch_input(const ProjectedHeads& heads, int row, int head) const {
    for (int i = 0; i < store_.shape().head_size; i += kLanes)
      __builtin_prefetch(input(heads, row, head) + i, 0, 2);
  }

  /// The first and the end of the rows whose first query is the task's.
  std::pair<int, int> rows_to_store(const Task& task) const {
    const int first_row = batch_.sequences()[task.sequence].first_row;
    return {first_row + divide_up(task.first_query, group()),
            first_row + divide_up(task.first_query + task.queries, group())};
  }

  /// A query's row in the batch, and its head.
  std::pair<int, int> locate(const Task& task, int query) const {
    const int index = task.first_query + query;
    return {batch_.sequences()[task.sequence].first_row + index / group(),
            task.head * group() + index % group()};
  }

  const Batch& batch_;
  const Attention& attention_;
  const CpuKvStore& store_;
  const AttentionKernels& kernels_;
  decltype(Kernels::scale) scale_;
};

PagedAttention::PagedAttention(const Kernels& kernels, ThreadPool& threads)
    : kernels_(kernels), threads_(threads), workspaces_(threads.size()) {}

void PagedAttention::attend(const Batch& batch, const Attention& attention) {
  const Layer layer(batch, attention, kernels_);
  plan(batch, layer);
  const bool by_segments =
      threads_.size() > 1 && task_count_ < 4 * threads_.size() &&
      std::ranges::any_of(first_head_, [](const Task& task) { return task.segments > 2; });
  for (Task& task : first_head_) task.stores &= !by_segments && attention.write != nullptr;
  if (attention.write != nullptr) store_beforehand(layer);
  by_segments ? attend_by_segments(layer) : attend_by_tasks(layer);
}

void PagedAttention::store(const Batch& batch, const KvWrite& write) {
  const Attention one_query_a_head{.query_heads = on_cpu(*write.cache.store).shape().heads,
                                   .cache = write.cache,
                                   .write = &write};
  const Layer layer(batch, one_query_a_head, kernels_);
  plan(batch, layer);
  for (Task& task : first_head_) task.stores = false;
  store_beforehand(layer);
}

void PagedAttention::store_beforehand(const Layer& layer) {
  if (std::ranges::all_of(first_head_, &Task::stores)) return;
  threads_.run(task_count_, [&](int index, int /*thread*/) {
    const Task task = task_at(index);
    if (task.stores) return;
    layer.fetch_to_store(task_at(index + 1));
    layer.store(task);
  });
}

void PagedAttention::plan(const Batch& batch, const Layer& layer) {
  constexpr int kTaskQueries = kTaskTiles * kTileRows;
  const int group = layer.group();
  first_head_.clear();
  for (int index = 0; index < std::ssize(batch.sequences()); ++index) {
    const Batch::Sequence& sequence = batch.sequences()[index];
    const auto rows =
        batch.rows().subspan(sequence.first_row, sequence.known_rows + sequence.draft_rows);
    const int queries = static_cast<int>(rows.size()) * group;

    for (int first = 0; first < queries; first += kTaskQueries) {
      const int count = std::min(kTaskQueries, queries - first);
      int nearest = rows[first / group].position;
      int farthest = nearest;
      for (int row = first / group; row * group < first + count; ++row) {
        nearest = std::min(nearest, rows[row].position);
        farthest = std::max(farthest, rows[row].position);
      }
      const int first_segment = std::max(0, nearest + 1 - layer.window()) / kSegmentTokens;
      first_head_.push_back({.sequence = index,
                             .first_query = first,
                             .queries = count,
                             .first_segment = first_segment,
                             .segments = farthest / kSegmentTokens + 1 - first_segment,
                             .shared_start = farthest + 1 - layer.window(),
                             .shared_end = std::min(nearest + 1, sequence.length()),
                             .stores = count == queries && sequence.draft_rows == 0});
    }
  }
  task_count_ = static_cast<int>(first_head_.size()) * layer.heads();
}

PagedAttention::Task PagedAttention::task_at(int index) const {
  index = std::min(index, task_count_ - 1);
  const auto for_each_head = static_cast<int>(first_head_.size());
  Task task = first_head_[index % for_each_head];
  task.head = index / for_each_head;
  return task;
}

void PagedAttention::attend_by_tasks(const Layer& layer) {
  threads_.run(task_count_, [&](int index, int thread) {
    const Task task = task_at(index);
    const Task next = task_at(index + 1);
    Workspace& space = workspaces_[thread];
    if (task.stores) layer.store(task);
    layer.load_queries(task, space.tiles);
    if (next.stores) layer.fetch_to_store(next);
    layer.fetch_queries(next);
    for (int segment = 0; segment < task.segments; ++segment) {
      layer.mix(task, next, space.tiles, segment, segment == 0 ? space.totals : space.next);
      if (segment > 0) layer.merge(task, space.totals, space.next);
    }
    layer.finish(task, space.totals);
  });
}

void PagedAttention::attend_by_segments(const Layer& layer) {
  const int segments = std::ranges::max(first_head_, {}, &Task::segments).segments;
  const std::size_t tiles = Layer::tiles(std::ranges::max(first_head_, {}, &Task::queries));
  auto* const mixtures = mixtures_.reserve<Mixture>(tiles * task_count_ * segments);

  threads_.run(task_count_ * segments, [&](int index, int thread) {
    const Task task = task_at(index / segments);
    if (index % segments >= task.segments) return;
    const Task next = task_at(index / segments + 1);
    QueryTile* const queries = workspaces_[thread].tiles;
    layer.load_queries(task, queries);
    layer.mix(task, next, queries, index % segments, mixtures + tiles * index);
  });

  threads_.run(task_count_, [&](int index, int /*thread*/) {
    const Task task = task_at(index);
    Mixture* const totals = mixtures + tiles * index * segments;
    for (int segment = 1; segment < task.segments; ++segment) {
      layer.merge(task, totals, totals + tiles * segment);
    }
    layer.finish(task, totals);
  });
}

}  // namespace paceline::cpu
