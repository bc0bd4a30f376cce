/* The primitives that a device supplies. Algorithms are written once, above this table, on plain arrays.
 * Like all of compute/, it needs no GLib, HDF5 or MPI. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct device {
    const char *name;

    /* Sorts keys below 2^bits, and their values with them. Stable. False if memory runs out. */
    bool (*sort)(uint64_t *keys, uint32_t *values, int64_t count, int bits);

    /* c[i][j] = the dot product of a[i] and b[j], for m rows of a and n rows of b, each of length k. A stride
     * is the distance from one row to the next. Inside a parallel region it uses the calling thread alone. */
    void (*products)(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                     int64_t b_stride, float *c, int64_t c_stride);
};

extern const struct device device_cpu;
