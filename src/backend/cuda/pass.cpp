#include "backend/cuda/pass.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cuda/handles.h"
#include "backend/cuda/kernels.h"
#include "support/error.h"

namespace paceline::cuda {
namespace {

int partials_for(const PassLimits& limits) {
  // Enough to fill the card many times over; further rows lose nothing by staying whole.
  constexpr std::int64_t kMostPartials = 8192;
  const std::int64_t segments = divide_up(limits.context + kMaxDraftDepth, kSegmentTokens);
  return static_cast<int>(std::min(limits.rows * segments, kMostPartials));
}

}  // namespace

DevicePass::DevicePass(Stream& stream, int multiprocessors, const PassLimits& limits)
    : stream_(stream),
      multiprocessors_(multiprocessors),
      limits_(limits),
      plan_(partials_for(limits)) {}

void DevicePass::run(const Batch& batch, const PickRecord* picks, FunctionRef<void()> operations) {
  if (std::max(batch.row_count(), batch.logit_count()) > limits_.rows) {
    fail(ErrorKind::invalid_argument, "a pass made for {} rows got {}, and {} logit rows",
         limits_.rows, batch.row_count(), batch.logit_count());
  }
  if (batch.row_count() == 0) return;
  plan_.build(batch, picks);
  constexpr std::size_t kLeastPlanBytes = 1 << 20;
  std::byte* plan =
      scratch(plan_memory_, std::max(std::bit_ceil(plan_.bytes().size()), kLeastPlanBytes));
  stream_.upload(plan, plan_.bytes());
  batch_ = plan_.view(plan);
  staged_ = {};
  last_operand_ = 0;
  graphs_.run(stream_.get(), batch_.shape, operations);
}

void DevicePass::embed(const Matrix& table, Rows& output) {
  staged_ = {};
  cuda::embed(stream_.get(), batch_, view_of(table), view_of(output));
}

void DevicePass::rotations(const Vector& frequencies, Rows& output) {
  staged_ = {};
  cuda::rotations(stream_.get(), batch_, data_of(&frequencies), view_of(output));
}

void DevicePass::gather_logit_rows(const Rows& input, Rows& output) {
  staged_ = {};
  if (batch_.shape.logit_rows == 0) return;
  cuda::gather_logit_rows(stream_.get(), batch_, view_of(input), view_of(output));
}

void DevicePass::project(const Projection& projection) {
  const Staged staged = std::exchange(staged_, {});
  const int rows = projection.rows;
  if (rows == 0) return;
  Product product{.weights = view_of(*projection.weights),
                  .rows = rows,
                  .output = view_of(*projection.output),
                  .accumulate = projection.accumulate,
                  .bias = data_of(projection.bias),
                  .gate = projection.gate};
  Staging staging{.input = view_of(*projection.input),
                  .rows = rows,
                  .norm = data_of(projection.norm),
                  .epsilon = projection.norm_epsilon};

  if (product.weights.type == WeightType::f32) {
    const std::size_t bytes = sizeof(float) * limits_.rows * staging.input.stride();
    staging.floats = {reinterpret_cast<float*>(scratch(normed_, bytes)), staging.input.width};
    stage(stream_.get(), staging);
    multiply_f32(stream_.get(), product, staging.floats);
    return;
  }

  if (staging.norm == nullptr && staged.source == staging.input.data && staged.rows == rows) {
    staging.operand = staged.operand;
  } else {
    staging.operand = take_operand(rows, staging.input.width);
    stage(stream_.get(), staging);
  }
  if (product.weights.gated && !product.accumulate) {
    product.next_operand = stage_with(product.output, rows);
  }
  multiply(stream_.get(), product, staging.operand,
           choose_tiling(product.weights, rows, multiprocessors_));
}

void DevicePass::scale(const Scaling& scaling) {
  staged_ = {};
  if (scaling.rows == 0) return;
  stage(stream_.get(), {.input = view_of(*scaling.input),
                        .rows = scaling.rows,
                        .norm = data_of(scaling.norm),
                        .epsilon = scaling.norm_epsilon,
                        .floats = view_of(*scaling.output),
                        .factor = scaling.factor,
                        .accumulate = scaling.accumulate});
}

// One kernel rotates the queries and stores the keys and values that follow them in the same rows.
void DevicePass::attend(const Attention& attention) {
  staged_ = {};
  const ProjectedHeads& queries = attention.queries;
  if (attention.write == nullptr || attention.write->keys.rows != queries.rows ||
      attention.write->keys.first_head != attention.query_heads) {
    fail(ErrorKind::device, "device cuda attends only together with storing keys and values");
  }
  AttentionJob job{
      .batch = batch_,
      .kv = static_cast<DeviceKvStore&>(*attention.cache.store).layer(attention.cache.layer),
      .query_heads = attention.query_heads,
      .scale = attention.scale,
      .window = attention.window,
      .output = view_of(*attention.output)};
  const std::size_t bytes_of_heads = sizeof(float) * job.query_heads;
  job.queries = scratch(queries_, bytes_of_heads * limits_.rows * job.kv.padded_size());
  job.partials = reinterpret_cast<float*>(
      scratch(partials_, bytes_of_heads * plan_.partial_capacity() * job.partial_floats()));
  job.next_operand = stage_with(job.output, batch_.shape.rows);
  rotate_and_store(
      stream_.get(), job,
      {.qkv = view_of(*queries.rows),
       .rotations = queries.rotations != nullptr ? view_of(*queries.rotations) : RowsView{},
       .query_norm = data_of(queries.norm),
       .key_norm = data_of(attention.write->keys.norm),
       .epsilon = queries.norm_epsilon});
  cuda::attend(stream_.get(), job);
}

/// Scratch is sized for the pass's limits at first use, so it stops moving after one batch.
std::byte* DevicePass::scratch(Buffer& buffer, std::size_t bytes) {
  if (buffer.reserve(bytes)) graphs_.clear();
  return buffer.data();
}

OperandView DevicePass::take_operand(int rows, int width) {
  const OperandView largest{.lines = round_up(limits_.rows, kGroupLines)};
  last_operand_ ^= 1;
  return {scratch(operands_[last_operand_], largest.offset(divide_up(width, kSliceInputs))),
          round_up(rows, kGroupLines)};
}

/// An operand to write along with `output`, unless it would need padding.
OperandView DevicePass::stage_with(RowsView output, int rows) {
  if (output.width % kSliceInputs == 0) {
    staged_ = {output.data, rows, take_operand(rows, output.width)};
  }
  return staged_.operand;
}

}  // namespace paceline::cuda
