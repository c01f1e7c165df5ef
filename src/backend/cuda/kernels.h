#pragma once

#include <cuda_runtime_api.h>

#include "backend/backend.h"
#include "backend/cuda/layout.h"
#include "backend/cuda/tiling.h"

// The host's door to every kernel. Each function queues work on `stream` and returns.

namespace paceline::cuda {

// weights.cu

/// Rows of a tensor, already on the device, and the outputs of a matrix that they become.
struct Packing {
  const std::byte* source = nullptr;
  ElementType type = ElementType::f32;
  int rows = 0;
  int first_output = 0;
  int output_step = 1;
};

void pack(cudaStream_t stream, const Packing& packing, const MatrixView& matrix);
void embed(cudaStream_t stream, const BatchView& batch, const MatrixView& table, RowsView output);

// rows.cu

/// Normalises rows if there is a `norm`, and writes them to whichever output is set.
struct Staging {
  RowsView input;
  int rows = 0;
  const float* norm = nullptr;
  float epsilon = 0;
  OperandView operand;
  RowsView floats;
  float factor = 1;  ///< For `floats` only, as is `accumulate`.
  bool accumulate = false;
};

void stage(cudaStream_t stream, const Staging& staging);
void rotations(cudaStream_t stream, const BatchView& batch, const float* frequencies,
               RowsView output);
void gather_logit_rows(cudaStream_t stream, const BatchView& batch, RowsView input,
                       RowsView output);

// product.cu

struct Product {
  MatrixView weights;
  int rows = 0;
  RowsView output;
  bool accumulate = false;
  const float* bias = nullptr;
  Gate gate = Gate::silu;
  OperandView next_operand;  ///< If set, a gated product also writes its output here.
};

void multiply(cudaStream_t stream, const Product& product, OperandView input, const Tiling& tiling);
void multiply_f32(cudaStream_t stream, const Product& product, RowsView input);

// kv.cu and attention.cu

struct AttentionJob {
  BatchView batch;
  KvView kv;
  int query_heads = 0;
  float scale = 0;
  int window = 0;
  /// Rotated queries, [row][head][padded size]: f32 or bf16 as the cache is, else f16.
  std::byte* queries = nullptr;
  /// For each segment of each split row, and each head: the sums, their maximum and their mass.
  float* partials = nullptr;
  RowsView output;
  OperandView next_operand;  ///< If set, the output is also written here.

  constexpr int partial_floats() const { return kv.padded_size() + 2; }
  constexpr int first_seen(int position) const {
    return window == 0 || position < window ? 0 : position - window + 1;
  }
};

/// Queries, keys and values as projected, and what is done to them before attention.
struct RawHeads {
  RowsView qkv;
  RowsView rotations;  ///< Of width 0 for none.
  const float* query_norm = nullptr;
  const float* key_norm = nullptr;
  float epsilon = 0;
};

void rotate_and_store(cudaStream_t stream, const AttentionJob& job, const RawHeads& raw);
void copy_slots(cudaStream_t stream, const KvView& first_layer, int layers, std::size_t layer_bytes,
                const SlotCopy* copies, int count);
void attend(cudaStream_t stream, const AttentionJob& job);

// sampler.cu

/// A Draw, with everything that it points to on the device.
struct DrawJob {
  Draw::Kind kind = Draw::Kind::sample;
  bool want_logprobs = false;
  const float* logits = nullptr;
  const LogitEdit* edits = nullptr;
  int edit_count = 0;
  float* edited = nullptr;  ///< Room for a row of edited logits.
  float repetition_penalty = 1;
  Filter filter;
  std::uint64_t noise_stream = 0;
  TokenId token = 0;
  int top_count = 0;
  RankedToken* top = nullptr;
  PickRecord* pick = nullptr;
};

void draw(cudaStream_t stream, const DrawJob* jobs, int count, int vocabulary);

}  // namespace paceline::cuda
