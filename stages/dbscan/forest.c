/* From trees of points to labels: a cluster's number is how many roots have a lower row than its own. */
#include "stages/dbscan/forest.h"

#include <stdlib.h>

/* Of 32 rows in a line. */
struct roots {
    uint32_t bits;
    int32_t before;
};

static int32_t cluster_number(const struct roots *roots, uint32_t row)
{
    return roots[row / 32].before + __builtin_popcount(roots[row / 32].bits & ((1U << row % 32) - 1));
}

/* Gives the number of roots. */
static int32_t rank_roots(struct forest forest, int64_t count, struct roots *roots)
{
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        if (forest.links[i] == i)
            __atomic_fetch_or(&roots[forest.rows[i] / 32].bits, 1U << forest.rows[i] % 32, __ATOMIC_RELAXED);
    int32_t total = 0;
    for (int64_t i = 0; i <= count / 32; i++) {
        roots[i].before = total;
        total += roots[i].bits ? __builtin_popcount(roots[i].bits) : 0;
    }
    return total;
}

bool forest_label(struct forest forest, int64_t count, struct clustering *clustering)
{
    struct roots *roots = calloc((size_t)count / 32 + 1, sizeof *roots);
    if (!roots)
        return false;
    clustering->clusters = rank_roots(forest, count, roots);
    int32_t *labels = clustering->labels, last_link = FOREST_NOISE, label = DBSCAN_NOISE;
    bool *core = clustering->core;
    int64_t core_points = 0, noise_points = 0;
#pragma omp parallel for firstprivate(last_link, label) reduction(+ : core_points, noise_points)
    for (int64_t i = 0; i < count; i++) {
        int32_t link = forest_link(forest, i);
        if (link != last_link) {
            int32_t root = link >= 0 ? forest_root(forest, link) : forest_border(link);
            label = root == FOREST_NOISE ? DBSCAN_NOISE : cluster_number(roots, forest.rows[root]);
            last_link = link;
        }
        labels[forest.rows[i]] = label;
        core[forest.rows[i]] = link >= 0;
        core_points += link >= 0;
        noise_points += link == FOREST_NOISE;
    }
    clustering->core_points = core_points;
    clustering->noise_points = noise_points;
    free(roots);
    return true;
}
