/* Vectors of doubles, as wide as the instruction set for which a .simd.c file is being compiled. */
#pragma once

#include "stages/compute/simd.h"
#include "stages/dbscan/geometry.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if SIMD_BYTES == 64 && defined(__AVX512DQ__)
#define INTRINSIC(name) _mm512_##name
#elif SIMD_BYTES == 32 && defined(__AVX__)
#define INTRINSIC(name) _mm256_##name
#elif SIMD_BYTES == 16 && defined(__x86_64__)
#define INTRINSIC(name) _mm_##name
#endif

#define LANES (SIMD_BYTES / 8)

typedef double doubles __attribute__((vector_size(SIMD_BYTES), aligned(8)));
typedef int64_t integers __attribute__((vector_size(SIMD_BYTES), aligned(8)));

static inline doubles lanes_load(const double *values)
{
    return *(const doubles *)values;
}

/* Bit i says whether a comparison was true in lane i. */
static inline uint32_t lanes_bits(integers mask)
{
#if SIMD_BYTES == 64 && defined(INTRINSIC)
    return _mm512_movepi64_mask((__m512i)mask);
#elif defined(INTRINSIC)
    return (uint32_t)INTRINSIC(movemask_pd)((doubles)mask);
#else
    uint32_t bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (uint32_t)(mask[lane] & 1) << lane;
    return bits;
#endif
}

/* The nearest value from low to high. */
static inline doubles lanes_clamp(doubles values, double low, double high)
{
#ifdef INTRINSIC
    return INTRINSIC(min_pd)(INTRINSIC(max_pd)(values, INTRINSIC(set1_pd)(low)), INTRINSIC(set1_pd)(high));
#else
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = lesser(greater(values[lane], low), high);
    return values;
#endif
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
    typedef uint32_t four __attribute__((vector_size(16)));
    static const four set_bits[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                      {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                      {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    int count = 0;
    for (uint32_t lane = 0; lane < LANES; lane += 4) {
        four entries = set_bits[bits >> lane & 15] + (first + lane);
        memcpy(list + count, &entries, sizeof entries);
        count += lanes_count(bits >> lane & 15);
    }
    return count;
}
