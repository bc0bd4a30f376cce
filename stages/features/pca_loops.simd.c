/* The inner loops of PCA. Each sum has a fixed order, whatever the width of the vectors. */
#include "stages/features/pca.h"

#define ROWS_AT_ONCE 8
#define LANES 16

static void add_products(const double *rows, int64_t count, int64_t columns, int64_t line,
                         double *restrict sums)
{
    for (; count >= ROWS_AT_ONCE; count -= ROWS_AT_ONCE, rows += ROWS_AT_ONCE * columns)
        for (int64_t j = line; j < columns; j++) {
            double sum = 0;
#pragma GCC unroll 8
            for (int64_t i = 0; i < ROWS_AT_ONCE; i++)
                sum += rows[i * columns + line] * rows[i * columns + j];
            sums[j] += sum;
        }
    for (; count > 0; count--, rows += columns)
        for (int64_t j = line; j < columns; j++)
            sums[j] += rows[line] * rows[j];
}

static double dot(const double *a, const double *b, int64_t count)
{
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

const struct pca_loops SIMD_NAME(pca_loops) = {add_products, dot};
