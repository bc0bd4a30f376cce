/* Vectors of doubles, as wide as the instruction set for which a .simd.c file is being compiled. */
#pragma once

#include "stages/compute/simd.h"

#include <stdint.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define LANES (SIMD_BYTES / 8)

typedef double doubles __attribute__((vector_size(SIMD_BYTES), aligned(8)));
typedef int64_t integers __attribute__((vector_size(SIMD_BYTES), aligned(8)));

static inline doubles lanes_load(const double *values)
{
    return *(const doubles *)values;
}

static inline doubles lanes_fill(double value)
{
    return value - (doubles){0};
}

/* Bit i says whether a comparison was true in lane i. */
static inline uint32_t lanes_bits(integers mask)
{
#if SIMD_BYTES == 64 && defined(__AVX512DQ__)
    return _mm512_movepi64_mask((__m512i)mask);
#elif SIMD_BYTES == 32 && defined(__AVX__)
    return (uint32_t)_mm256_movemask_pd((__m256d)mask);
#else
    uint32_t bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (uint32_t)(mask[lane] & 1) << lane;
    return bits;
#endif
}

/* The distance from each lane to the interval from low to high. */
static inline doubles lanes_gap(doubles values, double low, double high)
{
    doubles below = low - values, above = values - high;
    return (doubles)(((integers)below & (below > 0)) | ((integers)above & (above > 0)));
}

/* The bits of the first `count` lanes. */
static inline uint32_t lanes_first(int64_t count)
{
    return (1U << (count < LANES ? count : LANES)) - 1;
}
