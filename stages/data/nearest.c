/* Distances from the products of standardised rows. */
#include "stages/data/nearest.h"

#include "stages/compute/device.h"

#include <glib.h>
#include <math.h>

static void standardise(const double *rows, const bool *valid, int64_t count, int64_t columns, float *values)
{
    g_autofree double *means = g_new0(double, (size_t)columns), *factors = g_new0(double, (size_t)columns);
    double used = 0;
    for (int64_t i = 0; i < count; i++) {
        used += valid[i];
        for (int64_t column = 0; valid[i] && column < columns; column++) {
            double value = rows[i * columns + column], before = value - means[column];
            means[column] += before * (1 / used);
            factors[column] += before * (value - means[column]);
        }
    }
    for (int64_t column = 0; column < columns; column++)
        factors[column] = factors[column] > 0 ? 1 / sqrt(factors[column]) : 0;
    for (int64_t i = 0; i < count; i++)
        for (int64_t column = 0; valid[i] && column < columns; column++)
            values[i * columns + column] =
                (float)((rows[i * columns + column] - means[column]) * factors[column]);
}

void nearest_find(const double *rows, const bool *valid, int64_t count, int64_t columns, int32_t *nearest)
{
    g_autofree float *values = g_new0(float, (size_t)(count * columns));
    g_autofree float *products = g_new(float, (size_t)(count * count)), *norms = g_new(float, (size_t)count);
    standardise(rows, valid, count, columns, values);
    device_cpu.products(count, count, columns, values, columns, values, columns, products, count);
    for (int64_t i = 0; i < count; i++)
        norms[i] = valid[i] ? products[i * count + i] / 2 : INFINITY;
    for (int64_t i = 0; i < count; i++) {
        float least = INFINITY;
        nearest[i] = -1;
        for (int32_t j = 0; valid[i] && j < count; j++) {
            if (norms[j] - products[i * count + j] < least && j != i) {
                least = norms[j] - products[i * count + j];
                nearest[i] = j;
            }
        }
    }
}
