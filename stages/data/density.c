/* The share of a sample's pairs that lie within a radius is also the share of the whole dataset's pairs. */
#include "stages/data/density.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define SAMPLE_LIMIT 2048
#define SAMPLE_WORK 6e6  /* pairs times columns, twice over */
#define PAIRS_PER_ROW 16 /* more would resolve densities far below one neighbour */
#define LEAST_PAIRS 16   /* fewer say too little */

/* A squared distance's bin is its exponent and first two binary digits, so radii are about 9% apart. */
#define BIN_SHIFT 50
#define BINS (1 << (63 - BIN_SHIFT))

int64_t density_sample_size(int64_t rows, int64_t columns)
{
    double size = fmin(sqrt(SAMPLE_WORK / (double)columns), sqrt(2.0 * PAIRS_PER_ROW * (double)rows));
    return MIN(rows, CLAMP((int64_t)size, 8, SAMPLE_LIMIT));
}

static void count_pairs(const double *sample, int64_t count, int64_t columns, int32_t *pairs)
{
    g_autofree double *by_column = g_new0(double, (size_t)(count * columns));
    for (int64_t row = 0; row < count; row++)
        for (int64_t column = 0; column < columns; column++)
            by_column[column * count + row] = sample[row * columns + column];
    for (int64_t row = 1; row < count; row++) {
        double squares[SAMPLE_LIMIT];
        memset(squares, 0, (size_t)row * sizeof *squares);
        for (const double *column = by_column; column < by_column + columns * count; column += count) {
#pragma omp simd
            for (int64_t other = 0; other < row; other++)
                squares[other] += (column[other] - column[row]) * (column[other] - column[row]);
        }
        for (int64_t other = 0; other < row; other++) {
            uint64_t bits;
            memcpy(&bits, &squares[other], sizeof bits);
            pairs[bits >> BIN_SHIFT]++;
        }
    }
}

static double radius_of(uint64_t bin)
{
    uint64_t bits = (bin + 1) << BIN_SHIFT;
    double square;
    memcpy(&square, &bits, sizeof square);
    return square < G_MAXDOUBLE ? sqrt(square) : G_MAXDOUBLE;
}

void density_estimate(const double *sample, int64_t count, int64_t columns, int64_t rows,
                      struct profile *profile)
{
    g_autofree int32_t *pairs = g_new0(int32_t, BINS);
    count_pairs(sample, count, columns, pairs);
    /* A scale wherever the pairs have grown by the same factor, so that a far outlier uses up only one. */
    double all = (double)count * (double)(count - 1) / 2, within = 0, next = fmin(LEAST_PAIRS, all);
    double growth = pow(all / next, 1.0 / (PROFILE_SCALES - 2));
    profile->scales = 0;
    for (uint64_t bin = 0; bin < BINS && profile->scales < PROFILE_SCALES; bin++) {
        within += pairs[bin];
        if (pairs[bin] == 0 || within < next)
            continue;
        profile->radius[profile->scales] = radius_of(bin);
        profile->neighbours[profile->scales++] = 1 + (double)(rows - 1) * within / all;
        next = fmin(within * growth, all);
    }
}
