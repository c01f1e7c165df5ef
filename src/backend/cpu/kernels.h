#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "base/tensor_view.h"

// The inner loops, as a table that each instruction set fills. Threads and memory are the callers'.

namespace paceline::cpu {

/// Normalises some blocks of a tile of rows, and rounds them to the weights' precision.
struct PrepareJob {
  const float* rows;
  std::size_t stride;
  int count;
  int width;
  const float* norm;  ///< Or null.
  float norm_epsilon;
  int first_block;  ///< The start of a span.
  int end_block;
  std::byte* tile;
};

enum class Epilogue {
  store,
  add,
  squared_relu,
  exact_gelu,
  // With these, a panel's first 16 columns gate its last 16.
  silu_gate,
  gelu_gate,
  identity_gate,
  clamped_gate,
  exact_gelu_gate,
};

/// The most rows in a ProductJob: enough to hide fetching its panel, few enough to stay in cache.
inline constexpr int kProductRows = 16 * kTileRows;

/// Multiplies prepared rows by one panel.
struct ProductJob {
  const std::byte* tiles;
  int rows;
  int blocks;
  const std::byte* panel;
  const float* bias;  ///< Of the panel's first 16 columns, or null.
  int bias_step;      ///< How far on those of its last 16 lie.
  Epilogue epilogue;
  float* output;
  std::size_t output_stride;
  /// Whether all of the panel's columns are gated, by what the output holds already.
  bool gates_in_output = false;
  std::size_t bias_stride = 0;  ///< From row to row, if each has biases of its own.
};

/// A *group* is kLanes terms of an adapter's rank. This is one row's inputs for one, as bytes.
struct RoundedTerms {
  /// A weight has 7 bits, which every processor multiplies at full speed. This makes it unsigned.
  static constexpr int kBias = 64;

  std::int8_t values[kLanes];
  float scale;
  std::int32_t offset;  ///< What cancels that bias.
};

/// One group's weights for 16 columns.
struct RoundedGroup {
  std::uint8_t codes[kLanes / 4][kLanes][4];
  float scales[kLanes];
};

struct FloatGroup {
  float weights[kLanes][kLanes];  ///< Term by term.
};

/// For each row and each column of a panel: sums = start + the sum of input * weight over groups.
struct LowRankJob {
  struct Half {
    const float* start;  ///< The same for every row.
    int first_group;     ///< Among a row's inputs.
    int groups;
    const std::byte* weights;
  };

  const std::byte* inputs;
  std::size_t input_stride;
  int rows;
  Half halves[kPanelVectors];
  float (*sums)[kPanelWidth];
};

struct LowRankKernels {
  /// Makes a row's inputs for the groups of one panel, counted from the row's start.
  void (*put_inputs)(const float* values, int panel, std::byte* row);
  void (*add)(const LowRankJob& job);
};

/// One way to multiply rows by a format, which has its own tiles of prepared rows.
struct ProductKernels {
  int tile_rows;
  std::size_t (*tile_bytes)(int blocks);
  void (*prepare)(const PrepareJob& job);
  void (*multiply)(const ProductJob& job);
};

struct MatrixKernels {
  /// From so many rows on, a unit for whole matrices beats the vectors.
  static constexpr int kManyRows = 12;

  std::size_t (*panel_bytes)(int blocks);
  /// Writes one column of a panel from a padded row of weights. GGUF's formats have none.
  void (*pack)(const float* weights, int blocks, std::byte* panel, int column);
  void (*unpack)(const std::byte* panel, int blocks, int column, float* weights);
  // These two give the same bits.
  ProductKernels few_rows;
  ProductKernels many_rows;

  const ProductKernels& for_rows(int rows) const { return rows < kManyRows ? few_rows : many_rows; }
};

/// output = factor * norm(input), over one row or one head. Reads and writes whole vectors, and
/// what lies past `width` in the input counts as 0.
struct ScaleJob {
  const float* input;
  int width;
  const float* norm;  ///< Or null.
  float norm_epsilon;
  float factor;
  bool accumulate;
  float* output;
};

/// The cosines of one row's angles, and then their sines.
struct Rotation {
  const float* values;
  int pairs;
};

/// Queries of one sequence that read the same head of the cache.
struct QueryTile {
  alignas(64) std::uint32_t words[kTileRows][kMaxHeadSize];
  float scales[kTileRows];  ///< From a raw product to a score in powers of two.
  int lengths[kTileRows];   ///< Each one's own position, plus 1.
  /// The slots of those positions that lie past the sequence's known tokens.
  Slot guesses[kTileRows][kMaxDraftDepth];
  int count;
};

/// A tile's softmax-weighted values over some positions, not yet divided by `sums`.
struct Mixture {
  alignas(64) float maxima[kLanes];
  float sums[kLanes];  ///< 0 for a query that sees none of them.
  float values[kTileRows][kMaxHeadSize];
};

/// The most tiles of queries that go through the cache together.
inline constexpr int kTaskTiles = 4;

struct SegmentJob {
  const QueryTile* queries;
  HeadCache cache;
  const BlockId* blocks;
  int known;   ///< How many positions `blocks` holds.
  int start;   ///< The segment's first position.
  int window;  ///< The most positions that a query sees.
  /// For each of the segment's blocks, the keys of a block to fetch from memory meanwhile.
  const std::byte* const* ahead;
};

struct AttentionKernels {
  void (*store)(const float* key, const float* value, Rotation rotation, const HeadCache& cache,
                Slot slot);
  void (*add_query)(const float* query, Rotation rotation, float scale, const HeadCache& cache,
                    QueryTile& tile);
  void (*mix_segment)(const SegmentJob& job, Mixture& mixture);
  /// Adds the next segment to `total`.
  void (*merge)(Mixture& total, const Mixture& next, int count, int width);
  /// `sink` is a score, or null.
  void (*finish)(const Mixture& total, int query, const float* sink, const HeadCache& cache,
                 float* output);
  /// Null, or the same as `mix_segment` on each of some tiles whose queries all see the whole
  /// segment, but quicker from MatrixKernels::kManyRows of them on.
  void (*mix_whole_segment)(const SegmentJob& job, int tiles, Mixture* mixtures) = nullptr;
};

/// One row. Reads and writes whole vectors.
struct LayerNormJob {
  const float* input;
  int width;
  const float* weights;
  const float* bias;  ///< Or null.
  float epsilon;
  float* output;
};

/// One head of some queries of a whole sequence. Pointers are to that sequence's first row.
struct TwoWayJob {
  const float* queries;
  const float* keys;
  std::size_t stride;
  const float* values;
  std::size_t value_stride;
  int head_size;
  Rotation rotation;  ///< It may have no pairs.
  std::size_t rotation_stride;
  const float* query_norm;  ///< Or null, as is `key_norm`.
  const float* key_norm;
  float norm_epsilon;
  float scale;
  int length;
  int reach;  ///< At most `length`.
  int first;  ///< Of the queries.
  int end;
  float* scratch;
  float* output;
  std::size_t output_stride;

  /// The keys and the values as panels, and a tile's scores.
  static std::size_t scratch_floats(int length, int head_size) {
    const std::size_t tokens = round_up(length, kPanelWidth) + kLanes;
    return tokens * (2 * round_up(head_size, kPanelWidth) + kTileRows);
  }
};

/// Some channels of one row. Reads and writes whole vectors.
struct ConvolutionJob {
  int taps;
  int channels;
  const float* weights;
  int tap_stride;
  const float* inputs[kMaxTaps];  ///< The oldest first.
  float* output;
  const float* bias;  ///< Or null.
  Activation activation;
};

/// One token's way through one head of a recurrence. A state lies as panels, here called strips.
struct ScanToken {
  const float* query;
  const float* key;
  const float* value;
  float decay;
  float rate;
  const float* from;  ///< The state before it.
  float* to;          ///< The state after it, which may be the same memory; or null.
  float* output;      ///< Of whole strips.
};

/// The most tokens in a ScanJob.
inline constexpr int kScanTokens = 32;

struct ScanJob {
  const ScanToken* tokens;
  int count;
  int key_size;
  int value_size;
};

/// Logits are scanned in chunks of this many.
inline constexpr int kLogitChunk = 256;

struct Kernels {
  std::array<MatrixKernels, kElementTypes> matrix;  ///< By ElementType.
  MatrixKernels q8;
  MatrixKernels q4;
  AttentionKernels attention[4];  ///< By KvType.
  /// Widens `count` elements, a multiple of kLanes.
  void (*widen)(ElementType type, const std::byte* elements, int count, float* output);
  LowRankKernels float_groups;
  LowRankKernels rounded_groups;
  void (*scale)(const ScaleJob& job);
  /// Multiplies whole vectors of values by an activation of `count` gates.
  void (*gate)(float* values, const float* gates, int count, Activation activation);
  void (*soft_cap)(float* values, int count, float limit);  ///< Of whole vectors.
  void (*convolve)(const ConvolutionJob& job);
  void (*advance_delta)(const ScanJob& job);
  void (*advance_selective)(const ScanJob& job);
  void (*layer_norm)(const LayerNormJob& job);
  void (*attend_both_ways)(const TwoWayJob& job);

  // These two may read up to kLanes floats past the end.

  /// Each chunk's greatest logit, or NaN if it holds NaN or +infinity.
  void (*chunk_maxima)(std::span<const float> logits, float* maxima);
  /// The sum of exp((logit - greatest) * sharpness).
  double (*total_mass)(std::span<const float> logits, float greatest, float sharpness);

  // For measuring the machine. Results depend on all the work, so that none is optimised away.

  std::int32_t (*read_through)(std::span<const std::byte> memory);
  /// Makes kPeakProducts byte products for each round, without touching memory.
  std::int32_t (*multiply_in_registers)(int rounds);

  const MatrixKernels& of(ElementType type) const { return matrix[static_cast<int>(type)]; }
  const AttentionKernels& of(KvType type) const { return attention[static_cast<int>(type)]; }
};

inline constexpr int kPeakProducts = 16 * kLanes * 4;

}  // namespace paceline::cpu
