#pragma once

// The generic kernels, compiled for AVX-512. Each set that builds on them has its own file, because
// g++ allocates registers worse with several in one. They share inline functions, so they must
// share these features.

// g++ 12 warns about the values that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

#define PACELINE_AVX512 "avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"

PACELINE_TARGET(PACELINE_AVX512)

#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/avx512/vnni.h"
#include "backend/cpu/generic/table.h"

PACELINE_END_TARGET
