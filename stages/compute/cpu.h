/* The CPU's primitives, as device.h describes them. */
#pragma once

#include "stages/compute/device.h"

bool cpu_sort(uint64_t *keys, uint32_t *values, int64_t count, int bits);
void cpu_products(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                  int64_t b_stride, float *c, int64_t c_stride);
