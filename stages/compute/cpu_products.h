/* Products of short rows, for which a BLAS spends more time on clearing and packing than on multiplying. */
#pragma once

#include "stages/compute/simd.h"

#include <stdint.h>

#define SHORT_ROW 256

/* As the device's `products`, for k from 1 to SHORT_ROW. */
struct short_products {
    void (*compute)(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                    int64_t b_stride, float *c, int64_t c_stride);
};

SIMD_DECLARE(struct short_products, short_products);
