#include "backend/cpu/attention.h"

#include <limits>

#include "backend/cpu/kv_store.h"

namespace paceline::cpu {

/// One layer's operands, and what a task does with them.
class PagedAttention::Layer {
 public:
  Layer(const Batch& batch, const Attention& attention, const Kernels& kernels)
      : batch_(batch),
        attention_(attention),
        store_(on_cpu(*attention.kv)),
        kernels_(kernels.of(store_.shape().type)),
        scale_(kernels.scale) {}

  int heads() const { return store_.shape().heads; }
  int group() const { return attention_.query_heads / heads(); }
  int window() const { return attention_.window > 0 ? attention_.window : kNoWindow; }
  static int tiles(const Task& task) { return divide_up(task.queries, kTileRows); }

  void store(int head, int first_row, int end_row) const {
    const HeadCache cache = cache_of(head);
    for (int row = first_row; row < end_row; ++row) {
      NormedHead key;
      kernels_.store(normed(input(row, attention_.query_heads + head), attention_.key_norm, key),
                     input(row, attention_.query_heads + heads() + head), rotation(row), cache,
                     batch_.rows()[row].slot);
    }
  }

  void load_queries(const Task& task, QueryTile* tiles) const {
    const HeadCache cache = cache_of(task.head);
    const int known = batch_.sequences()[task.sequence].length();
    for (int query = 0; query < task.queries; ++query) {
      QueryTile& tile = tiles[query / kTileRows];
      tile.count = query % kTileRows;
      const auto [row, head] = locate(task, query);
      const Batch::Row* node = &batch_.rows()[row];
      tile.lengths[tile.count] = node->position + 1;
      for (; node->position >= known; node = &batch_.rows()[node->parent]) {
        tile.guesses[tile.count][node->position - known] = node->slot;
      }
      NormedHead buffer;
      kernels_.add_query(normed(input(row, head), attention_.query_norm, buffer), rotation(row),
                         attention_.scale, cache, tile);
    }
  }

  /// `segment` is counted from the task's first.
  void mix(const Task& task, const QueryTile& tile, int segment, Mixture& mixture) const {
    const Batch::Sequence& sequence = batch_.sequences()[task.sequence];
    const BlockId* const blocks = &batch_.blocks()[sequence.first_block];
    const HeadCache cache = cache_of(task.head);

    // After this segment comes the next one, or the first of the next head.
    constexpr int kSegmentBlocks = kSegmentTokens / kBlockTokens;
    const bool last = segment + 1 == task.segments;
    const HeadCache next = last && task.head + 1 < heads() ? cache_of(task.head + 1) : cache;
    const int start = (task.first_position / kSegmentTokens + segment) * kSegmentTokens;
    const int first_block = (last ? task.first_position : start + kSegmentTokens) / kBlockTokens;
    const int last_block = (sequence.length() - 1) / kBlockTokens;
    const std::byte* ahead[kSegmentBlocks];
    for (int i = 0; i < kSegmentBlocks; ++i) {
      ahead[i] = next.keys(blocks[std::min(first_block + i, last_block)]);
    }
    kernels_.mix_segment({.queries = &tile,
                          .cache = cache,
                          .blocks = blocks,
                          .known = sequence.length(),
                          .start = start,
                          .window = window(),
                          .ahead = ahead},
                         mixture);
  }

  void merge(const Task& task, int tile, Mixture& total, const Mixture& next) const {
    const int count = std::min(kTileRows, task.queries - tile * kTileRows);
    kernels_.merge(total, next, count, cache_of(task.head).width);
  }

  void finish(const Task& task, const Mixture* totals) const {
    const HeadCache cache = cache_of(task.head);
    for (int query = 0; query < task.queries; ++query) {
      const auto [row, head] = locate(task, query);
      const int column = head * cache.size;
      kernels_.finish(totals[query / kTileRows], query % kTileRows, cache,
                      on_cpu(*attention_.output).row(row) + column);
    }
  }

 private:
  static constexpr int kNoWindow = std::numeric_limits<int>::max() / 2;
  /// The kernels read up to a vector past a head.
  using NormedHead = float[kMaxHeadSize + kLanes];

  Rotation rotation(int row) const {
    if (attention_.rotations == nullptr) return {nullptr, 0};
    const CpuRows& rotations = on_cpu(*attention_.rotations);
    return {rotations.row(row), rotations.width() / 2};
  }

  const float* normed(const float* head, const Vector* norm, float* buffer) const {
    if (norm == nullptr) return head;
    scale_({.input = head,
            .width = store_.shape().head_size,
            .norm = on_cpu(*norm).data(),
            .norm_epsilon = attention_.norm_epsilon,
            .factor = 1,
            .output = buffer});
    return buffer;
  }

  HeadCache cache_of(int head) const { return store_.head(attention_.layer, head); }

  const float* input(int row, int head) const {
    const int column = head * store_.shape().head_size;
    return on_cpu(*attention_.qkv).row(row) + column;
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
  const int rows = batch.row_count();
  threads_.run(divide_up(rows, kBlockTokens) * layer.heads(), [&](int task, int /*thread*/) {
    const int first_row = task / layer.heads() * kBlockTokens;
    layer.store(task % layer.heads(), first_row, std::min(rows, first_row + kBlockTokens));
  });

  plan(batch, layer);
  const bool long_context =
      std::ranges::any_of(tasks_, [](const Task& t) { return t.segments > 2; });
  if (long_context && threads_.size() > 1 &&
      std::ssize(tasks_) < 4 * std::int64_t{threads_.size()}) {
    attend_by_segments(layer);
  } else {
    attend_by_tasks(layer);
  }
}

void PagedAttention::plan(const Batch& batch, const Layer& layer) {
  constexpr int kTaskQueries = kTaskTiles * kTileRows;
  const int group = layer.group();
  tasks_.clear();
  for (int index = 0; index < std::ssize(batch.sequences()); ++index) {
    const Batch::Sequence& sequence = batch.sequences()[index];
    const auto rows =
        batch.rows().subspan(sequence.first_row, sequence.known_rows + sequence.draft_rows);
    const int queries = static_cast<int>(rows.size()) * group;

    const std::size_t first_task = tasks_.size();
    for (int first = 0; first < queries; first += kTaskQueries) {
      const int count = std::min(kTaskQueries, queries - first);
      int nearest = rows[first / group].position;
      int farthest = nearest;
      for (int row = first / group; row * group < first + count; ++row) {
        nearest = std::min(nearest, rows[row].position);
        farthest = std::max(farthest, rows[row].position);
      }
      const int earliest = std::max(0, nearest + 1 - layer.window());
      const int segments = farthest / kSegmentTokens + 1 - earliest / kSegmentTokens;
      tasks_.push_back({index, 0, first, count, earliest, segments});
    }
    const std::size_t end_task = tasks_.size();
    for (int head = 1; head < layer.heads(); ++head) {
      for (std::size_t i = first_task; i < end_task; ++i) {
        tasks_.push_back(tasks_[i]);
        tasks_.back().head = head;
      }
    }
  }
}

void PagedAttention::attend_by_tasks(const Layer& layer) {
  threads_.run(static_cast<int>(tasks_.size()), [&](int index, int thread) {
    const Task& task = tasks_[index];
    Workspace& space = workspaces_[thread];
    layer.load_queries(task, space.tiles);
    for (int segment = 0; segment < task.segments; ++segment) {
      for (int tile = 0; tile < Layer::tiles(task); ++tile) {
        layer.mix(task, space.tiles[tile], segment, segment == 0 ? space.totals[tile] : space.next);
        if (segment > 0) layer.merge(task, tile, space.totals[tile], space.next);
      }
    }
    layer.finish(task, space.totals);
  });
}

void PagedAttention::attend_by_segments(const Layer& layer) {
  const int task_count = static_cast<int>(tasks_.size());
  const int segments = std::ranges::max(tasks_, {}, &Task::segments).segments;
  const std::size_t tiles = Layer::tiles(std::ranges::max(tasks_, {}, &Task::queries));
  auto* const mixtures = mixtures_.reserve<Mixture>(tiles * task_count * segments);

  threads_.run(task_count * segments, [&](int index, int thread) {
    const Task& task = tasks_[index / segments];
    if (index % segments >= task.segments) return;
    QueryTile* const queries = workspaces_[thread].tiles;
    layer.load_queries(task, queries);
    for (int tile = 0; tile < Layer::tiles(task); ++tile) {
      layer.mix(task, queries[tile], index % segments, mixtures[tiles * index + tile]);
    }
  });

  threads_.run(task_count, [&](int index, int /*thread*/) {
    const Task& task = tasks_[index];
    Mixture* const totals = mixtures + tiles * index * segments;
    for (int segment = 1; segment < task.segments; ++segment) {
      for (int tile = 0; tile < Layer::tiles(task); ++tile) {
        layer.merge(task, tile, totals[tile], totals[tiles * segment + tile]);
      }
    }
    layer.finish(task, totals);
  });
}

}  // namespace paceline::cpu
