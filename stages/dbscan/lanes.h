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

/* How many lanes' bits are set. Portable code may have no instruction for that. */
static inline int lanes_count(uint32_t bits)
{
    return LANES == 2 ? (int)(bits - (bits >> 1)) : __builtin_popcount(bits);
}

/* The bits of the first `count` lanes. */
static inline uint32_t lanes_first(int64_t count)
{
    return (1U << (count < LANES ? count : LANES)) - 1;
}

/* Lists first + i for each set bit i, and gives their number. It may write up to eight entries. */
static inline int lanes_list(uint32_t bits, uint32_t first, uint32_t *list)
{
    typedef uint32_t four __attribute__((vector_size(16), aligned(4)));
    static const four set_bits[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                      {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                      {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    int count = 0;
    for (uint32_t lane = 0; lane < LANES; lane += 4) {
        *(four *)(list + count) = set_bits[bits >> lane & 15] + (first + lane);
        count += lanes_count(bits >> lane & 15);
    }
    return count;
}
