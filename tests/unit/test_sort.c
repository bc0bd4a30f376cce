/* The CPU's radix sort: in order, stable and complete, however the keys are spread. */
#include "stages/compute/device.h"
#include "stages/compute/random.h"
#include "tests/unit/suite.h"

#include <glib.h>
#include <omp.h>

enum spread { EVEN, FEW_VALUES, ONE_OUTLIER, SKEWED, SPREADS };

static uint64_t draw_key(uint64_t *seed, enum spread spread, int bits, int64_t i)
{
    uint64_t all = bits ? UINT64_MAX >> (64 - bits) : 0, key = random_next(seed) & all;
    switch (spread) {
    case FEW_VALUES:
        return all / 3 * (key % 4);
    case ONE_OUTLIER:
        return i == 1 ? all : key & 0xfffff;
    case SKEWED:
        return key >> random_below(seed, 64);
    default:
        return key;
    }
}

static void check_sort(int64_t count, int bits, enum spread spread)
{
    uint64_t seed = count + bits;
    g_autofree uint64_t *original = g_new(uint64_t, count), *keys = g_new(uint64_t, count);
    g_autofree uint32_t *values = g_new(uint32_t, count);
    for (int64_t i = 0; i < count; i++) {
        keys[i] = original[i] = draw_key(&seed, spread, bits, i);
        values[i] = i;
    }
    ck_assert(device_cpu.sort(keys, values, count, bits));
    /* Pairs that all come from the input and strictly rise are the input, stably sorted. */
    for (int64_t i = 0; i < count; i++)
        if (values[i] >= count || keys[i] != original[values[i]] ||
            (i && (keys[i - 1] > keys[i] || (keys[i - 1] == keys[i] && values[i - 1] >= values[i]))))
            ck_abort_msg("%ld keys of %d bits, spread %d: wrong at %ld", count, bits, spread, i);
}

START_TEST(sorts_stably)
{
    static const int64_t counts[] = {0, 1, 2, 63, 1000, 20000, 300001};
    static const int bits[] = {0, 1, 11, 12, 30, 47, 64};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(bits); j++) {
            omp_set_num_threads(1 + (_i + j) % 3);
            check_sort(counts[i], bits[j], _i);
        }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sorts_stably, 0, SPREADS);
}
