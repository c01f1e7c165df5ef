#pragma once

#include "backend/cpu/generic/block_matrix.h"
#include "backend/cpu/generic/float_matrix.h"
#include "backend/cpu/generic/logits.h"
#include "backend/cpu/generic/low_rank.h"
#include "backend/cpu/generic/probes.h"
#include "backend/cpu/generic/recurrence.h"
#include "backend/cpu/generic/scaling.h"
#include "backend/cpu/generic/segment.h"
#include "backend/cpu/generic/span_matrix.h"
#include "backend/cpu/generic/two_way_head.h"

namespace paceline::cpu {

template <class Matrix, class Inputs = Matrix>
MatrixKernels matrix_kernels(void (*multiply)(const ProductJob&) = multiply_rows<Matrix>) {
  const ProductKernels product{kTileRows, Inputs::tile_bytes, prepare_tile<Inputs>, multiply};
  return {Matrix::panel_bytes, Matrix::pack, Matrix::unpack, product, product};
}

template <class Format>
AttentionKernels attention_kernels() {
  return {store_head<Format>, add_query<Format>, Segment<Format>::mix,
          merge_mixtures<typename Format::Floats>, finish_head<Format>};
}

template <class F, template <int> class Quads, ElementType kType>
MatrixKernels kernels_for_type() {
  if constexpr (kType == ElementType::f32) {
    return matrix_kernels<FloatMatrix<F32Terms<F>, kType>>();
  } else if constexpr (kType == ElementType::f16) {
    return matrix_kernels<FloatMatrix<F16Terms<F>, kType>>();
  } else if constexpr (kType == ElementType::bf16) {
    return matrix_kernels<FloatMatrix<Bf16Pairs<F>, kType>>();
  } else {
    using Matrix = BlockMatrix<F, Quads, kType>;
    return matrix_kernels<Matrix, ByteInputs<F>>(Matrix::multiply_any);
  }
}

template <class F, template <int> class Quads, int... kTypes>
std::array<MatrixKernels, kElementTypes> kernels_for_types(std::integer_sequence<int, kTypes...>) {
  return {kernels_for_type<F, Quads, static_cast<ElementType>(kTypes)>()...};
}

/// Every kernel, for the instruction set that has the vectors `F` and the dot products `Quads`.
template <class F, template <int> class Quads>
Kernels kernel_table() {
  return {.matrix = kernels_for_types<F, Quads>(std::make_integer_sequence<int, kElementTypes>()),
          .q8 = matrix_kernels<SpanMatrix<F, Quads, 8>>(multiply_spans<F, Quads, 8>),
          .q4 = matrix_kernels<SpanMatrix<F, Quads, 4>>(multiply_spans<F, Quads, 4>),
          .attention = {attention_kernels<F32Terms<F>>(), attention_kernels<F16Terms<F>>(),
                        attention_kernels<Bf16Terms<F>>(), attention_kernels<BytePairs<F>>()},
          .widen = widen<F>,
          .float_groups = {FloatGroups<F>::put_inputs, add_groups<FloatGroups<F>>},
          .rounded_groups = {RoundedGroups<F, Quads<7>>::put_inputs,
                             add_groups<RoundedGroups<F, Quads<7>>>},
          .scale = scale_row<F>,
          .gate = gate_values<F>,
          .soft_cap = soft_cap<F>,
          .convolve = convolve_row<F>,
          .advance_delta = advance_delta<F>,
          .advance_selective = advance_selective<F>,
          .layer_norm = layer_norm<F>,
          .attend_both_ways = TwoWayHead<F>::attend,
          .chunk_maxima = chunk_maxima<F>,
          .total_mass = total_mass<F>,
          .read_through = read_through<F>,
          // Codes of 7 bits need no help with their signs on any processor.
          .multiply_in_registers = multiply_in_registers<F, Quads<7>>};
}

}  // namespace paceline::cpu
