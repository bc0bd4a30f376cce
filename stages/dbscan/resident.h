/* DBSCAN on a cloud that is held in a device's memory, with the grid as its index. */
#pragma once

#include "stages/dbscan/grid.h"

/* At most, for the values, the index and the result. */
#define RESIDENT_BYTES_A_ROW 140
#define RESIDENT_BASE_BYTES 4096

struct resident;

/* The rows for which the device has room now. */
int64_t resident_capacity(const struct device *device);

/* Copies the cloud to the device. */
struct resident *resident_new(const struct device *device, const struct cloud *cloud);
void resident_free(struct resident *resident);

/* Replaces the index by a grid that is laid out like this one. */
bool resident_index(struct resident *resident, const struct grid *layout);

/* The first fills in the clustering's numbers, and the second then copies its arrays from the device. */
bool resident_cluster(struct resident *resident, int64_t min_points, struct clustering *clustering);
bool resident_fetch(const struct resident *resident, struct clustering *clustering);
