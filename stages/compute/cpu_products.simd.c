/* Each tile of products is summed in registers and written once. */
#include "stages/compute/cpu_products.h"

#include <string.h>

#ifdef __FMA__
#include <immintrin.h>
#endif

#define LANES (SIMD_BYTES / 4)
#define TILE_ROWS 6
#define TILE_COLUMNS (2 * LANES)
#define PACKED_VALUES 16384

typedef float floats __attribute__((vector_size(SIMD_BYTES), aligned(4)));

static inline floats multiply_add(float a, floats b, floats c)
{
#if SIMD_BYTES == 64 && defined(__AVX512F__)
    return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c);
#elif SIMD_BYTES == 32 && defined(__FMA__)
    return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c);
#else
    return a * b + c;
#endif
}

/* Turns each TILE_COLUMNS rows of b into k rows of TILE_COLUMNS. The last row fills what is left over. */
static void pack(int64_t n, int64_t k, const float *b, int64_t b_stride, float *packed)
{
    for (int64_t first = 0; first < n; first += TILE_COLUMNS, packed += k * TILE_COLUMNS) {
        for (int64_t j = 0; j < TILE_COLUMNS; j++) {
            const float *row = b + (first + j < n ? first + j : n - 1) * b_stride;
#pragma GCC unroll 4
            for (int64_t i = 0; i < k; i++)
                packed[i * TILE_COLUMNS + j] = row[i];
        }
    }
}

static inline __attribute__((always_inline)) void multiply_rows(int rows, int64_t n, int64_t k,
                                                                const float *a, int64_t a_stride,
                                                                const floats *packed, float *c,
                                                                int64_t c_stride)
{
    for (int64_t first = 0; first < n; first += TILE_COLUMNS) {
        floats left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
        for (int64_t i = 0; i < k; i++, packed += 2) {
#pragma GCC unroll 6
            for (int row = 0; row < rows; row++) {
                left[row] = multiply_add(a[row * a_stride + i], packed[0], left[row]);
                right[row] = multiply_add(a[row * a_stride + i], packed[1], right[row]);
            }
        }
        float partial[TILE_ROWS][TILE_COLUMNS];
        int whole = first + TILE_COLUMNS <= n;
#pragma GCC unroll 6
        for (int row = 0; row < rows; row++) {
            floats *to = (floats *)(whole ? c + row * c_stride + first : partial[row]);
            to[0] = left[row];
            to[1] = right[row];
        }
        for (int row = 0; !whole && row < rows; row++)
            memcpy(c + row * c_stride + first, partial[row], (size_t)(n - first) * sizeof(float));
    }
}

static void compute(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                    int64_t b_stride, float *c, int64_t c_stride)
{
    _Alignas(64) floats packed[PACKED_VALUES / LANES];
    int64_t most = PACKED_VALUES / k / TILE_COLUMNS * TILE_COLUMNS;
    for (int64_t first = 0; first < n; first += most) {
        int64_t row = 0, width = n - first < most ? n - first : most;
        pack(width, k, b + first * b_stride, b_stride, (float *)packed);
        for (; row + TILE_ROWS <= m; row += TILE_ROWS)
            multiply_rows(TILE_ROWS, width, k, a + row * a_stride, a_stride, packed,
                          c + row * c_stride + first, c_stride);
        for (; row < m; row++)
            multiply_rows(1, width, k, a + row * a_stride, a_stride, packed, c + row * c_stride + first,
                          c_stride);
    }
}

const struct short_products SIMD_NAME(short_products) = {compute};
