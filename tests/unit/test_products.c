/* The CPU's matrix products against a plain loop, for each instruction set. */
#include "stages/compute/device.h"
#include "stages/compute/random.h"
#include "stages/compute/simd.h"
#include "tests/unit/suite.h"

#include <glib.h>
#include <math.h>

#define UNTOUCHED 12345.0F

static float *random_floats(uint64_t *seed, int64_t count)
{
    float *values = g_new(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(2 * random_unit(seed) - 1);
    return values;
}

START_TEST(products_match_a_plain_loop)
{
    g_setenv("MSAFLOW_SIMD", (const char *[]){"portable", "avx2", "avx512"}[_i], TRUE);
    uint64_t seed = 1;
    for (int trial = 0; trial < 60; trial++) {
        int64_t m = 1 + random_below(&seed, 30), n = 1 + random_below(&seed, 700);
        int64_t k = 1 + random_below(&seed, trial % 2 ? 8 : trial % 4 ? 100 : 800);
        int64_t a_stride = k + trial % 3, b_stride = k + trial % 5, c_stride = n + trial % 7;
        g_autofree float *a = random_floats(&seed, m * a_stride), *b = random_floats(&seed, n * b_stride);
        g_autofree float *c = g_new(float, (m * c_stride));
        for (int64_t i = 0; i < m * c_stride; i++)
            c[i] = UNTOUCHED;
        device_cpu.products(m, n, k, a, a_stride, b, b_stride, c, c_stride);
        int64_t wrong = 0;
        for (int64_t i = 0; i < m; i++) {
            for (int64_t j = 0; j < c_stride; j++) {
                double sum = j < n ? 0 : UNTOUCHED;
                for (int64_t at = 0; j < n && at < k; at++)
                    sum += (double)a[i * a_stride + at] * b[j * b_stride + at];
                wrong += !(fabs(c[i * c_stride + j] - sum) < 4e-5);
            }
        }
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, products_match_a_plain_loop, SIMD_PORTABLE, (int)simd_level() + 1);
}
