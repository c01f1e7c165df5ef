#pragma once

#include "backend/cpu/generic/float_matrix.h"
#include "backend/cpu/generic/logits.h"
#include "backend/cpu/generic/probes.h"
#include "backend/cpu/generic/q8_matrix.h"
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

/// Every kernel, for the instruction set whose float vector is `F`.
template <class F>
Kernels kernel_table() {
  return {.matrix = {matrix_kernels<FloatMatrix<F32Terms<F>>>(),
                     matrix_kernels<FloatMatrix<Bf16Pairs<F>>>(), matrix_kernels<Q8Matrix<F>>()},
          .attention = {attention_kernels<F32Terms<F>>(), attention_kernels<F16Terms<F>>(),
                        attention_kernels<Bf16Terms<F>>(), attention_kernels<BytePairs<F>>()},
          .widen = widen<F>,
          .chunk_maxima = chunk_maxima<F>,
          .total_mass = total_mass<F>,
          .read_through = read_through<F>,
          .multiply_in_registers = multiply_in_registers<F>};
}

}  // namespace paceline::cpu
