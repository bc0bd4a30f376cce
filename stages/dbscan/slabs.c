/* The cloud is cut into layers, each thicker than eps, across its longest axis. A slab is some layers of its
 * own and two more on each side. That is enough for the device to find every core point next to an own point,
 * and it never takes any other for one. A first round joins the slabs' clusters on the host. In a second,
 * each slab's points come in the order of their whole clusters, so that the device gives a border point the
 * lowest. */
#include "stages/dbscan/slabs.h"

#include "stages/compute/pages.h"
#include "stages/dbscan/resident.h"

#include <string.h>

#define HALO_LAYERS 2

struct cutting {
    const struct device *device;
    const struct cloud *cloud;
    double eps;
    int64_t min_points, points, capacity;
    uint64_t *layers; /* by position, and so rising */
    struct forest forest;
};

struct slab {
    int64_t own_first, own_end, count;
    uint32_t *positions;
    double *values;
    bool *valid;
    struct clustering found;
    int32_t *leaders; /* the first core point of each cluster that was found */
};

static bool sort_into_layers(struct cutting *cutting, const struct extent *extent, uint32_t *rows)
{
    const struct cloud *cloud = cutting->cloud;
    const double *low = extent->bounds.low, *high = extent->bounds.high;
    double thickness = 2 * GRID_CELL_SIDE * cutting->eps;
    int axis = 0;
    for (int other = 1; other < cloud->columns; other++)
        axis = high[other] - low[other] > high[axis] - low[axis] ? other : axis;
    uint64_t invalid = extent->points ? (uint64_t)((high[axis] - low[axis]) / thickness) + 1 : 1;
#pragma omp parallel for
    for (int64_t row = 0; row < cloud->rows; row++) {
        double value = cloud->values[row * cloud->columns + axis];
        cutting->layers[row] = cloud->valid[row] ? (uint64_t)((value - low[axis]) / thickness) : invalid;
        rows[row] = (uint32_t)row;
    }
    return device_cpu.sort(cutting->layers, rows, cloud->rows, 64 - __builtin_clzll(invalid));
}

/* The first position in this layer or a later one. */
static int64_t layer_start(const struct cutting *cutting, int64_t layer)
{
    return grid_lower_bound((const int64_t *)cutting->layers, cutting->points, layer);
}

/* Takes as many layers as fit, but one in any case. */
static bool slab_init(struct slab *slab, const struct cutting *cutting, int64_t own_first)
{
    int64_t layer = (int64_t)cutting->layers[own_first], first = layer_start(cutting, layer - HALO_LAYERS);
    int64_t beyond = first + cutting->capacity, end_layer = (int64_t)cutting->layers[cutting->points - 1] + 1;
    if (beyond < cutting->points)
        end_layer = (int64_t)cutting->layers[beyond] - HALO_LAYERS;
    end_layer = end_layer > layer ? end_layer : layer + 1;
    int64_t count = layer_start(cutting, end_layer + HALO_LAYERS) - first;
    *slab = (struct slab){.own_first = own_first,
                          .own_end = layer_start(cutting, end_layer),
                          .count = count,
                          .positions = pages_allocate(count, sizeof *slab->positions),
                          .values = pages_allocate(count * cutting->cloud->columns, sizeof *slab->values),
                          .valid = pages_allocate(count, sizeof *slab->valid),
                          .found = {.labels = pages_allocate(count, sizeof(int32_t)),
                                    .core = pages_allocate(count, sizeof(bool))},
                          .leaders = pages_allocate(count, sizeof *slab->leaders)};
    for (int64_t i = 0; slab->positions && i < count; i++)
        slab->positions[i] = (uint32_t)(first + i);
    return slab->positions && slab->values && slab->valid && slab->found.labels && slab->found.core &&
           slab->leaders;
}

static void slab_clear(struct slab *slab)
{
    free(slab->positions);
    free(slab->values);
    free(slab->valid);
    free(slab->found.labels);
    free(slab->found.core);
    free(slab->leaders);
}

static bool cluster_slab(const struct cutting *cutting, struct slab *slab)
{
    int64_t columns = cutting->cloud->columns;
#pragma omp parallel for
    for (int64_t i = 0; i < slab->count; i++) {
        const double *point = cutting->cloud->values + cutting->forest.rows[slab->positions[i]] * columns;
        memcpy(slab->values + i * columns, point, (size_t)columns * sizeof *point);
        slab->valid[i] = true;
    }
    struct cloud cloud = {slab->count, columns, slab->values, slab->valid};
    struct extent extent = grid_extent(&cloud);
    struct grid layout;
    struct resident *resident = resident_new(cutting->device, &cloud);
    bool found = resident && grid_lay_out(&layout, &extent, cutting->eps) &&
                 resident_index(resident, &layout) &&
                 resident_cluster(resident, cutting->min_points, &slab->found) &&
                 resident_fetch(resident, &slab->found);
    resident_free(resident);
    for (int64_t i = 0, next = 0; found && i < slab->count; i++)
        if (slab->found.core[i] && slab->found.labels[i] == next)
            slab->leaders[next++] = (int32_t)slab->positions[i];
    return found;
}

static bool join_slab(const struct cutting *cutting, struct slab *slab)
{
    struct forest forest = cutting->forest;
    if (!cluster_slab(cutting, slab))
        return false;
    for (int64_t i = 0; i < slab->count; i++)
        if (slab->found.core[i] && !forest_is_core(forest, slab->positions[i]))
            forest.links[slab->positions[i]] = (int32_t)slab->positions[i];
#pragma omp parallel for
    for (int64_t i = 0; i < slab->count; i++)
        if (slab->found.core[i])
            forest_join(forest, (int32_t)slab->positions[i], slab->leaders[slab->found.labels[i]]);
    return true;
}

static bool order_by_cluster(struct forest forest, struct slab *slab)
{
    uint64_t *keys = pages_allocate(slab->count, sizeof *keys);
    if (!keys)
        return false;
#pragma omp parallel for
    for (int64_t i = 0; i < slab->count; i++) {
        int32_t position = (int32_t)slab->positions[i];
        keys[i] = forest_is_core(forest, position) ? forest.rows[forest_root(forest, position)] : 0;
    }
    bool sorted = device_cpu.sort(keys, slab->positions, slab->count, 32);
    free(keys);
    return sorted;
}

static bool attach_slab(const struct cutting *cutting, struct slab *slab)
{
    struct forest forest = cutting->forest;
    if (!order_by_cluster(forest, slab) || !cluster_slab(cutting, slab))
        return false;
    for (int64_t i = 0; i < slab->count; i++) {
        int64_t position = slab->positions[i], label = slab->found.labels[i];
        if (position >= slab->own_first && position < slab->own_end && !slab->found.core[i] &&
            label != DBSCAN_NOISE)
            forest.links[position] = forest_border(forest_root(forest, slab->leaders[label]));
    }
    return true;
}

static bool visit_slabs(const struct cutting *cutting, bool (*visit)(const struct cutting *, struct slab *))
{
    bool visited = true;
    for (struct slab slab = {0}; visited && slab.own_end < cutting->points; slab_clear(&slab))
        visited = slab_init(&slab, cutting, slab.own_end) && visit(cutting, &slab);
    return visited;
}

bool slabs_cluster(const struct device *device, const struct cloud *cloud, const struct extent *extent,
                   double eps, int64_t min_points, struct clustering *clustering)
{
    uint32_t *rows = pages_allocate(cloud->rows, sizeof *rows);
    int32_t *links = pages_allocate(cloud->rows, sizeof *links);
    int64_t capacity = resident_capacity(device);
    struct cutting cutting = {.device = device,
                              .cloud = cloud,
                              .eps = eps,
                              .min_points = min_points,
                              .points = extent->points,
                              .capacity = capacity > 0 ? capacity : 0,
                              .layers = pages_allocate(cloud->rows, sizeof *cutting.layers),
                              .forest = {links, rows}};
    for (int64_t i = 0; links && i < cloud->rows; i++)
        links[i] = FOREST_NOISE;
    bool done = rows && links && cutting.layers && sort_into_layers(&cutting, extent, rows) &&
                visit_slabs(&cutting, join_slab) && visit_slabs(&cutting, attach_slab) &&
                forest_label(cutting.forest, cloud->rows, clustering);
    free(rows);
    free(links);
    free(cutting.layers);
    return done;
}
