/* The entries of the device's table, against plain loops. */
#include "stages/compute/random.h"
#include "tests/gpu/probes.h"
#include "tests/gpu/suite.h"

static const int64_t largest[] = {5000, 200001, 20000001};

static void *lend(const struct device *device, void *array, int64_t count, size_t size)
{
    return device_is_host(device) ? array : device_copy_in(device, array, count, size);
}

static void take_back(const struct device *device, void *array, void *lent, size_t bytes)
{
    if (device_is_host(device))
        return;
    REQUIRE(device->download(array, lent, bytes));
    device->release(lent);
}

static uint64_t key_of(uint64_t i, int bits)
{
    return bits ? random_next(&i) >> (64 - bits) : 0;
}

static void check_sort(const struct device *device, int64_t count, int bits)
{
    uint64_t *keys = calloc(count + 1, sizeof *keys);
    uint32_t *values = calloc(count + 1, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        keys[values[i] = i] = key_of(i, bits);
    uint64_t *lent_keys = lend(device, keys, count, sizeof *keys);
    uint32_t *lent_values = lend(device, values, count, sizeof *values);
    REQUIRE(device->sort(lent_keys, lent_values, count, bits));
    take_back(device, keys, lent_keys, count * sizeof *keys);
    take_back(device, values, lent_values, count * sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(values[i] < count && keys[i] == key_of(values[i], bits));
        REQUIRE(!i || keys[i - 1] < keys[i] || (keys[i - 1] == keys[i] && values[i - 1] < values[i]));
    }
    free(keys);
    free(values);
}

void sorts_stably(const struct device *device, enum effort effort)
{
    static const int bits[] = {0, 3, 16, 37, 64};
    for (int i = 0; i < 5; i++)
        for (int64_t count = largest[effort]; count; count /= 70)
            check_sort(device, count, bits[i]);
    check_sort(device, 0, 8);
}

/* Whole numbers of twelve bits times small ones are exact in floats, and not in any shorter format. */
void multiplies_rows(const struct device *device, enum effort effort)
{
    enum { M = 37, N = 130, STRIDE = 140 };
    static float a[M][STRIDE], b[N][STRIDE], c[M][STRIDE];
    uint64_t seed = effort;
    for (int k = 1; k < STRIDE; k *= 5) {
        for (int i = 0; i < N * STRIDE; i++) {
            a[i % M][i % STRIDE] = (float)random_below(&seed, 4096);
            b[i / STRIDE][i % STRIDE] = (float)(random_below(&seed, 15) - 7);
            c[i % M][i % STRIDE] = -1;
        }
        float *lent_a = lend(device, a, 1, sizeof a), *lent_b = lend(device, b, 1, sizeof b);
        float *lent_c = lend(device, c, 1, sizeof c);
        device->products(M, N, k, lent_a, STRIDE, lent_b, STRIDE, lent_c, STRIDE);
        take_back(device, a, lent_a, sizeof a);
        take_back(device, b, lent_b, sizeof b);
        take_back(device, c, lent_c, sizeof c);
        for (int i = 0; i < M; i++)
            for (int j = 0; j < STRIDE; j++) {
                float sum = j < N ? 0 : -1;
                for (int at = 0; j < N && at < k; at++)
                    sum += a[i][at] * b[j][at];
                REQUIRE(c[i][j] == sum);
            }
    }
}

void scans_and_launches(const struct device *device, enum effort effort)
{
    for (int64_t count = largest[effort]; count && !device_is_host(device); count /= 17) {
        struct probe probe = {device->allocate(count, sizeof(uint32_t)),
                              device->allocate(1, sizeof(int32_t))};
        device->fill(probe.total, 0, sizeof *probe.total);
        device->launch(&probe_count, 0, &probe);
        device->launch(&probe_count, count, &probe);
        device->scan(probe.values, count);
        uint32_t *values = calloc(count, sizeof *values), sum = 0, total = 0;
        take_back(device, values, probe.values, count * sizeof *values);
        take_back(device, &total, probe.total, sizeof total);
        for (int64_t i = 0; i < count; sum += i++ % 3)
            REQUIRE(values[i] == sum);
        REQUIRE(total == sum);
        free(values);
    }
}

void teams_share_their_variables(const struct device *device, enum effort effort)
{
    if (device_is_host(device))
        return;
    int64_t teams = largest[effort] / PROBE_WIDTH, count = teams * PROBE_WIDTH;
    uint32_t *values = calloc(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = i;
    struct probe probe = {.values = lend(device, values, count, sizeof *values)};
    device->launch(&probe_reverse, teams, &probe);
    take_back(device, values, probe.values, count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        REQUIRE(values[i] == i + PROBE_WIDTH - 1 - 2 * (i % PROBE_WIDTH));
    free(values);
}
