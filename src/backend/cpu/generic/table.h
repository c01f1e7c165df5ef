#pragma once

#include "backend/cpu/generic/block_matrix.h"
#include "backend/cpu/generic/float_matrix.h"
#include "backend/cpu/generic/logits.h"
#include "backend/cpu/generic/probes.h"
#include "backend/cpu/generic/quantisers.h"
#include "backend/cpu/generic/scaling.h"
#include "backend/cpu/generic/segment.h"

namespace paceline::cpu {

template <class Matrix>
MatrixKernels matrix_kernels() {
  return {Matrix::pack, prepare_tile<Matrix>, multiply_rows<Matrix>};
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
    return {kType == kQ8Type   ? pack_q8<F>
            : kType == kQ4Type ? pack_q4<F>
                               : nullptr,
            prepare_tile<ByteInputs<F>>, multiply_rows<BlockMatrix<F, Quads, kType>>};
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
          .attention = {attention_kernels<F32Terms<F>>(), attention_kernels<F16Terms<F>>(),
                        attention_kernels<Bf16Terms<F>>(), attention_kernels<BytePairs<F>>()},
          .widen = widen<F>,
          .scale = scale_row<F>,
          .chunk_maxima = chunk_maxima<F>,
          .total_mass = total_mass<F>,
          .read_through = read_through<F>,
          .multiply_in_registers = multiply_in_registers<F, Quads<8>>};
}

}  // namespace paceline::cpu
