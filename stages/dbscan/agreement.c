/* The adjusted Rand index, from counts of the pairs of rows that share a cluster, a class, or both. */
#include "stages/dbscan/agreement.h"

#include "stages/compute/pages.h"

#include <math.h>

/* Stretches of rows with the same cluster and class, which in a scan are long. */
struct stretches {
    uint64_t *keys; /* cluster and class, in either order, 32 bits each */
    uint32_t *lengths;
    int64_t count;
};

/* The pairs of rows whose sorted keys agree but for the lowest bits. */
static int64_t pairs_alike(const struct stretches *stretches, int ignored_bits)
{
    int64_t pairs = 0, size = 0;
    for (int64_t i = 0; i < stretches->count; i++) {
        size += stretches->lengths[i];
        if (i + 1 == stretches->count || (stretches->keys[i] ^ stretches->keys[i + 1]) >> ignored_bits) {
            pairs += size * (size - 1) / 2;
            size = 0;
        }
    }
    return pairs;
}

static bool compare(struct stretches *stretches, int64_t rows, double *index)
{
    if (!device_cpu.sort(stretches->keys, stretches->lengths, stretches->count, 64))
        return false;
    int64_t both = pairs_alike(stretches, 0), clusters = pairs_alike(stretches, 32);
    for (int64_t i = 0; i < stretches->count; i++)
        stretches->keys[i] &= UINT32_MAX;
    if (!device_cpu.sort(stretches->keys, stretches->lengths, stretches->count, 32))
        return false;
    int64_t classes = pairs_alike(stretches, 0), all = rows * (rows - 1) / 2;
    double excess = (double)both * (double)(all - clusters - classes + both) -
                    (double)(clusters - both) * (double)(classes - both);
    double room = (double)classes * (double)(all - clusters) + (double)clusters * (double)(all - classes);
    *index = !rows ? (double)NAN : both == clusters && both == classes ? 1 : 2 * excess / room;
    return true;
}

bool agreement_rand_index(const int32_t *labels, const int32_t *classes, int32_t unknown, int64_t rows,
                          double *index)
{
    struct stretches stretches = {pages_allocate(rows, sizeof *stretches.keys),
                                  pages_allocate(rows, sizeof *stretches.lengths), 0};
    bool done = stretches.keys && stretches.lengths;
    int64_t known = 0;
    for (int64_t row = 0; done && row < rows; row++) {
        if (classes[row] == unknown)
            continue;
        uint64_t key = (uint64_t)(labels[row] + 1) << 32 | (uint32_t)classes[row];
        if (!known++ || key != stretches.keys[stretches.count - 1]) {
            stretches.keys[stretches.count] = key;
            stretches.lengths[stretches.count++] = 0;
        }
        stretches.lengths[stretches.count - 1]++;
    }
    done = done && compare(&stretches, known, index);
    free(stretches.keys);
    free(stretches.lengths);
    return done;
}
