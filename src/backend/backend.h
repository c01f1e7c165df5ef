#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/recurrence.h"
#include "backend/sampling.h"
#include "base/batch.h"
#include "base/function_ref.h"
#include "base/tensor_view.h"

namespace paceline {

/// Memory that a back end owns and lays out as it likes. Only that back end may look inside, and
/// it must outlive the handle.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  virtual ~Handle() = default;
};

class Matrix : public Handle {};      ///< Packed weights, [outputs, inputs].
class LowRank : public Handle {};     ///< What an adapter adds to one Matrix.
class Vector : public Handle {};      ///< Constant floats.
class Rows : public Handle {};        ///< Activations: a row of floats for each row of a batch.
class KvStore : public Handle {};     ///< Keys and values of some layers, addressed by Slot.
class StateStore : public Handle {};  ///< The recurrent layers' states, addressed by BlockId.
class Picks : public Handle {};       ///< The answers to draws, until the host reads them.
class Pass : public Handle {};        ///< One model's working state for the batch at hand.

/// How the tensors given to load_matrix make one matrix.
enum class Fusion {
  stacked,  ///< Their outputs, one tensor after the other.
  gated,    ///< Two tensors, gate and up: the product's output is f(gate x) * (up x).
};

/// The f of a gated matrix.
enum class Gate {
  silu,
  gelu,
  identity,
  squared_relu,  ///< For a matrix that is not gated: its output is max(y, 0)².
  /// gpt-oss's whole product: g * sigmoid(1.702 g) * (u + 1), with g at most 7, and u within ±7.
  clamped,
  /// With erf, where `gelu` has tanh. A matrix that is not gated applies it to each output.
  exact_gelu,
};

/// Backend::select_outputs takes this many at a time.
inline constexpr int kOutputRun = 32;

/// A layer's experts' matrices of one kind.
using Bank = std::vector<std::unique_ptr<Matrix>>;

/// What a back end may lack. A model that needs one that is absent is refused at load.
enum class Feature {
  coded_weights,   ///< WeightType::q4 and stored, and tensors in FP8.
  experts,         ///< Backend::route and mix_experts.
  recurrence,      ///< States and their operations, copy_columns and select_outputs.
  gating,          ///< Backend::gate.
  lookups,         ///< Backend::look_up.
  value_norms,     ///< KvWrite::value_norm.
  learned_scales,  ///< Scaling::learned_factor.
  sinks,           ///< Attention::sinks.
  soft_cap,        ///< Backend::soft_cap.
  adapters,        ///< Backend::load_low_rank and Projection::low_ranks.
  host_cache,      ///< Backend::kv_memory and state_memory.
  squared_relu,    ///< Gate::squared_relu.
  head_steps,      ///< Backend::norm_heads and project_heads.
  query_growth,    ///< Attention::growth.
  /// Backend::layer_norm and attend_both_ways, Gate::exact_gelu, and `write_rows` and `read_rows`
  /// inside `run`.
  encoders,
  /// Memory that costs nothing until it is used, and Backend::discard_kv. Without it a model's
  /// cache is flat.
  cache_groups,
};

struct KvShape {
  KvType type = KvType::f16;
  int layers = 0;
  int heads = 0;
  int head_size = 0;
  int blocks = 0;  ///< Scratch blocks included.
};

/// The most that any batch of a Pass will hold.
struct PassLimits {
  int rows = 0;
  int context = 0;
};

/// The matrix up x down. Both are row-major.
struct LowRankFactors {
  int rank = 0;
  std::vector<float> down;  ///< [rank, inputs].
  std::vector<float> up;  ///< [outputs of all the tensors, rank]. Zeros around a run cost nothing.
};

/// output = weights x norm(input) + bias, for the first `rows` rows.
struct Projection {
  const Rows* input = nullptr;
  const Vector* norm = nullptr;  ///< The weights of an RMS norm, or none.
  float norm_epsilon = 0;
  const Matrix* weights = nullptr;
  Rows* output = nullptr;
  bool accumulate = false;  ///< Add to the output: a residual connection.
  int rows = 0;
  const Vector* bias = nullptr;  ///< One for each output of each tensor, in their order; or none.
  Gate gate = Gate::silu;
  int first_bias = 0;  ///< Where in `bias` they start.
  /// For each row, what is added to the weights, or null. Empty if no row has any.
  std::span<const LowRank* const> low_ranks = {};
};

/// output = factor * norm(input), for the first `rows` rows. The two may be the same.
struct Scaling {
  const Rows* input = nullptr;
  const Vector* norm = nullptr;
  float norm_epsilon = 0;
  float factor = 1;
  Rows* output = nullptr;
  bool accumulate = false;
  int rows = 0;
  const Vector* learned_factor = nullptr;  ///< One more factor, as a vector of one; or none.
};

enum class Activation { sigmoid, silu, gelu, identity };

/// values *= activation(gates), for the first `rows` rows.
struct Gating {
  Rows* values = nullptr;
  const Rows* gates = nullptr;
  int first_gate = 0;  ///< The column at which they start.
  int shared_by = 0;   ///< If not 0, so many neighbours have the same gate.
  int rows = 0;
  Activation activation = Activation::sigmoid;  ///< For gates that are shared, only this one.
};

/// Gives each row some columns of its token's row in a table, which stays where it is on the host.
struct Lookup {
  const TensorView* table = nullptr;
  int first_column = 0;
  Rows* output = nullptr;
};

/// Copies `width` columns of the listed rows to the first rows of `output`.
struct ColumnCopy {
  const Rows* input = nullptr;
  std::span<const int> rows;
  int input_column = 0;
  Rows* output = nullptr;
  int output_column = 0;
  int width = 0;
};

/// A run of columns for each head.
struct HeadColumns {
  Rows* rows = nullptr;
  int first = 0;
  int step = 0;  ///< From one head's first column to the next one's.
};

/// Copies `width` columns of each head, through a norm if there is one. It may copy in place.
struct HeadNorm {
  HeadColumns input;
  HeadColumns output;
  int heads = 1;
  int width = 0;
  const Vector* norm = nullptr;  ///< Each head's weights, one after the other; or none.
  float norm_epsilon = 0;
  int rows = 0;
};

/// Multiplies each head by a matrix of its own, whose sides are multiples of kOutputRun.
struct HeadProjection {
  HeadColumns input;
  const Bank* weights = nullptr;
  HeadColumns output;
  int rows = 0;
};

/// Picks each row's `chosen` experts of the highest scores, ties to the lowest id, and weighs them
/// by the softmax of the scores, or else each by the sigmoid of its own.
struct Routing {
  const Rows* scores = nullptr;  ///< Its first columns are the experts'.
  int experts = 0;
  int chosen = 0;
  bool normalised = false;  ///< Whether the chosen experts' shares add up to 1.
  Rows* routes = nullptr;   ///< The experts' ids in rising order, and then their shares.
  int rows = 0;
  const Vector* expert_scales = nullptr;  ///< What each expert's share is multiplied by, or none.
  bool sigmoid = false;
  const Vector* choice_bias = nullptr;  ///< Added to the sigmoids for the choice alone; or none.
  float scale = 1;                      ///< Of every share.
};

/// Sends norm(input) through each row's experts, and adds up their shares in order of id.
struct ExpertMix {
  const Rows* input = nullptr;
  const Vector* norm = nullptr;
  float norm_epsilon = 0;
  const Rows* routes = nullptr;
  const Bank* gate_up = nullptr;
  const Bank* down = nullptr;
  Gate gate = Gate::silu;
  // Working memory with a row for each choice, as wide as the input and as a gated output.
  Rows* routed = nullptr;
  Rows* gated = nullptr;
  Rows* output = nullptr;  ///< It may be `input`.
  bool accumulate = false;
  int rows = 0;
  // A run of equal length for each expert, or none.
  const Vector* gate_up_bias = nullptr;
  const Vector* down_bias = nullptr;
};

/// Where one layer's keys and values are.
struct KvLayer {
  KvStore* store = nullptr;
  int layer = 0;  ///< Within the store.
  int group = 0;  ///< Whose blocks in a batch address it.
};

/// Queries or keys as they were projected. Each head is normed, and then rotated.
struct ProjectedHeads {
  const Rows* rows = nullptr;
  int first_head = 0;
  /// With a width of 2n, element i of a head turns with element i + n, and any past 2n stay.
  const Rows* rotations = nullptr;
  const Vector* norm = nullptr;  ///< The weights of an RMS norm, or none.
  float norm_epsilon = 0;
};

/// Stores each row's key heads, and the value heads that follow them.
struct KvWrite {
  ProjectedHeads keys;
  KvLayer cache;
  const Vector* value_norm = nullptr;  ///< For each head, with the keys' epsilon; or none.
};

/// Far queries are multiplied by 1 + rate * ln(1 + floor(position / period)).
struct QueryGrowth {
  double rate = 0;
  int period = 1;
};

/// Each row's queries attend to all that the row sees.
struct Attention {
  ProjectedHeads queries;
  int query_heads = 0;
  KvLayer cache;
  float scale = 0;
  int window = 0;  ///< If not 0, a row sees no more positions than this, its own included.
  Rows* output = nullptr;
  /// A write to the same cache that comes first, if any. That is quicker than `store_kv`.
  const KvWrite* write = nullptr;
  /// For each query head, the score of a position that has no value; or none.
  const Vector* sinks = nullptr;
  QueryGrowth growth;
};

/// output = weights * (input - its mean) / its deviation + bias. The two may be the same.
struct LayerNorming {
  const Rows* input = nullptr;
  const Vector* weights = nullptr;
  const Vector* bias = nullptr;  ///< Or none.
  float epsilon = 0;
  Rows* output = nullptr;
  int rows = 0;
};

/// Each row attends to the earlier and the later rows of its sequence, which must be whole in the
/// batch. Nothing is cached.
struct TwoWayAttention {
  static constexpr int kLargestHead = 512;

  const Rows* heads = nullptr;   ///< The queries, then the keys, then the values.
  const Rows* values = nullptr;  ///< If they lie apart instead.
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  // As in ProjectedHeads. Each may be none.
  const Rows* rotations = nullptr;
  const Vector* query_norm = nullptr;
  const Vector* key_norm = nullptr;
  float norm_epsilon = 0;
  float scale = 0;
  int reach = 0;  ///< If not 0, a row sees no further than this to either side.
  Rows* output = nullptr;
};

/// The operations that a model is written in.
///
/// The contract behind Paceline's exactness: the bits of a row's result depend on that row and on
/// the keys and values that it sees, and on nothing else. Not on the number of rows, their order,
/// the blocks that hold the keys, or whether an ancestor is cached, known or a guess.
///
/// Operations take effect in order, and may still be running when they return; only `read` and
/// `read_rows` wait. One thread calls at a time. Failures throw Error.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// For the log: "avx512, 8 threads".
  virtual std::string description() const = 0;
  virtual bool has(Feature feature) const = 0;
  /// Whether `draw` heeds Draw::allowed. If not, callers go through MaskEdits.
  virtual bool draws_with_masks() const { return false; }
  virtual std::size_t available_bytes() const = 0;
  virtual std::size_t matrix_bytes(int outputs, int inputs, WeightType type) const = 0;
  virtual std::size_t kv_bytes(const KvShape& shape) const = 0;

  virtual std::unique_ptr<Matrix> load_matrix(std::span<const TensorView> tensors, Fusion fusion,
                                              WeightType type) = 0;
  virtual std::unique_ptr<Vector> load_vector(std::span<const float> values) = 0;
  virtual std::unique_ptr<Rows> make_rows(int capacity, int width) = 0;
  virtual std::unique_ptr<KvStore> make_kv_store(const KvShape& shape) = 0;
  virtual std::unique_ptr<Picks> make_picks() = 0;
  virtual std::unique_ptr<Pass> make_pass(const PassLimits& limits) = 0;

  /// Copies whole rows, from the first on, between the host and the back end.
  virtual void write_rows(Rows& rows, std::span<const float> values) = 0;
  virtual void read_rows(const Rows& rows, std::span<float> values) = 0;

  /// Runs `operations` over `batch`, taking each token_of_pick() from `picks`. For one Pass, the
  /// calls that `operations` makes may depend only on the counts of rows and of logit rows, so a
  /// back end may record them once and replay them.
  virtual void run(Pass& pass, const Batch& batch, const Picks& picks,
                   FunctionRef<void()> operations) = 0;

  // These are called from inside `run`.

  /// Looks up each row's token among the outputs of `table`.
  virtual void embed(Pass& pass, const Matrix& table, Rows& output) = 0;
  /// Gives each row the cosines, then the sines, of float(position) * frequencies.
  virtual void rotations(Pass& pass, const Vector& frequencies, Rows& output) = 0;
  virtual void project(Pass& pass, const Projection& projection) = 0;
  virtual void attend(Pass& pass, const Attention& attention) = 0;
  /// Copies the batch's logit rows to the first rows of `output`.
  virtual void gather_logit_rows(Pass& pass, const Rows& input, Rows& output) = 0;
  virtual void scale(Pass& pass, const Scaling& scaling) = 0;

  /// With Feature::cache_groups the copies are made in order, and otherwise in any.
  virtual void copy_kv(KvStore& kv, std::span<const SlotCopy> copies) = 0;

  /// Appends one pick for each draw. Picks are numbered from 0, and anew after each `read`.
  virtual void draw(const Rows& logits, std::span<const Draw> draws, Picks& picks) = 0;
  /// The read-back: every pick since the last one. They stay valid until the next `draw`.
  virtual std::span<const Pick> read(Picks& picks) = 0;

  // The rest belongs to some Feature. Unless a back end has its own, it throws.

  virtual void store_kv(Pass& pass, const KvWrite& write);
  virtual void route(Pass& pass, const Routing& routing);
  virtual void mix_experts(Pass& pass, const ExpertMix& mix);
  virtual void gate(Pass& pass, const Gating& gating);
  virtual void look_up(Pass& pass, const Lookup& lookup);
  /// Makes the first `count` rows limit * tanh(rows / limit).
  virtual void soft_cap(Pass& pass, Rows& rows, int count, float limit);
  virtual void copy_columns(Pass& pass, const ColumnCopy& copy);
  virtual void norm_heads(Pass& pass, const HeadNorm& norm);
  virtual void project_heads(Pass& pass, const HeadProjection& projection);
  virtual void convolve(Pass& pass, const Convolution& convolution);
  virtual void run_delta_rule(Pass& pass, const DeltaRule& rule);
  virtual void run_selective_scan(Pass& pass, const SelectiveScan& scan);
  virtual void layer_norm(Pass& pass, const LayerNorming& norming);
  virtual void attend_both_ways(Pass& pass, const TwoWayAttention& attention);

  /// At a precision that suits `base`. Unlike the rest, any thread may call it at any time.
  virtual std::unique_ptr<LowRank> load_low_rank(const Matrix& base, const LowRankFactors& factors);
  /// All the bytes of one block, to be read or written between operations.
  virtual std::span<std::byte> kv_memory(KvStore& kv, BlockId block);
  virtual std::span<std::byte> state_memory(StateStore& states, BlockId block);

  /// Gives back a block's memory, until it is next written.
  virtual void discard_kv(KvStore& kv, BlockId block);
  virtual std::size_t state_bytes(const StateShape& shape) const;
  virtual std::unique_ptr<StateStore> make_state_store(const StateShape& shape);
  /// Makes the copies in order, and then the discards.
  virtual void edit_states(StateStore& states, const CacheEdits& edits);
  /// A matrix that shares the listed runs of kOutputRun outputs with another.
  virtual std::unique_ptr<Matrix> select_outputs(const Matrix& matrix, std::span<const int> runs);
};

/// For a refusal: "a mixture of experts".
std::string_view describe(Feature feature);

struct BackendOptions {
  std::string device = "cpu";
  int threads = 0;  ///< 0 is default_thread_count().
  std::string isa;  ///< Empty is the best that this processor has.
};

std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace paceline
