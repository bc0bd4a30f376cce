/* DBSCAN on a device whose memory cannot hold the whole cloud. */
#pragma once

#include "stages/dbscan/grid.h"

/* A grid must be able to hold the extent at this eps. */
bool slabs_cluster(const struct device *device, const struct cloud *cloud, const struct extent *extent,
                   double eps, int64_t min_points, struct clustering *clustering);
