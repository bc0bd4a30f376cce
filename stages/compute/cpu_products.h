/* Products of short rows, on which a BLAS loses much time to clearing and packing. Each is summed in the
 * order of its columns, so unlike a BLAS's it does not depend on its place in the matrix. */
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
