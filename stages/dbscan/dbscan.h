/* Exact DBSCAN on plain arrays. An index is built for one eps, and then serves any min_points. */
#pragma once

#include "stages/compute/device.h"
#include "stages/compute/simd.h"

/* Positions and labels have 32 bits, with room to spare for padding. */
#define DBSCAN_MAX_ROWS INT64_C(2000000000)

#define DBSCAN_NOISE (-1)

struct cloud {
    int64_t rows, columns;
    const double *values; /* rows x columns */
    const bool *valid;    /* the values of a valid row are finite; any other row is noise */
};

struct clustering {
    int32_t *labels; /* by row; the caller supplies both arrays */
    bool *core;
    int64_t clusters, core_points, noise_points;
};

struct dbscan_index;

/* Keeps no reference to the cloud. NULL if memory runs out. */
struct dbscan_index *dbscan_index_build(const struct device *device, const struct cloud *cloud, double eps);
void dbscan_index_free(struct dbscan_index *index);

/* Leaves the index as it is. False if memory runs out. */
bool dbscan_cluster(const struct dbscan_index *index, int64_t min_points, enum simd_level level,
                    struct clustering *clustering);
