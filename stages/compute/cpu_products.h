/* Products of rows. Unlike a BLAS's, the rounding of each does not depend on its place in the matrix. */
#pragma once

#include "stages/compute/simd.h"

#include <stdint.h>

/* As the device's `products`. */
struct products {
    void (*compute)(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                    int64_t b_stride, float *c, int64_t c_stride);
};

SIMD_DECLARE(struct products, products);
