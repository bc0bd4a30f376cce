/* Clusters as trees of points: a union-find structure that threads share without locks. A tree's root is its
 * core point with the lowest row, so the outcome does not depend on the order of the joins. */
#pragma once

#include "stages/compute/device_kernel.h"
#include "stages/dbscan/dbscan.h"

/* Points go by their position in the index. A core point links to a core point of its cluster with a lower
 * row, or to itself if it is the root. Any other point's link is negative: noise, or a border's. */
struct forest {
    int32_t *links;
    const uint32_t *rows;
};

#define FOREST_NOISE (-1)

/* Turns a root into the link of a point on its cluster's border, and back. Noise stays noise. */
DEVICE_INLINE int32_t forest_border(int32_t root)
{
    return -2 - root;
}

DEVICE_INLINE int32_t forest_link(struct forest forest, int64_t point)
{
    return device_load(&forest.links[point]);
}

DEVICE_INLINE void forest_set_link(struct forest forest, int64_t point, int32_t link)
{
    device_store(&forest.links[point], link);
}

DEVICE_INLINE bool forest_is_core(struct forest forest, int64_t point)
{
    return forest_link(forest, point) >= 0;
}

/* Shortens the path on the way. That races with other threads, but any ancestor is a sound link. */
DEVICE_INLINE int32_t forest_root(struct forest forest, int32_t point)
{
    for (int32_t parent = forest_link(forest, point);;) {
        int32_t grandparent = forest_link(forest, parent);
        if (grandparent == parent)
            return parent;
        forest_set_link(forest, point, grandparent);
        point = parent;
        parent = grandparent;
    }
}

/* Whether a root's cluster has a lower number than another's, which may be FOREST_NOISE. */
DEVICE_INLINE bool forest_precedes(struct forest forest, int32_t root, int32_t other)
{
    return other == FOREST_NOISE || forest.rows[root] < forest.rows[other];
}

/* Merges the clusters of two core points, and gives the root. */
DEVICE_INLINE int32_t forest_join(struct forest forest, int32_t a, int32_t b)
{
    for (;;) {
        a = forest_root(forest, a);
        b = forest_root(forest, b);
        int32_t root = forest_precedes(forest, a, b) ? a : b, child = root == a ? b : a;
        if (a == b || device_replace(&forest.links[child], child, root))
            return root;
    }
}

/* Numbers the finished trees and fills the clustering, in the rows' order. False if memory runs out. */
bool forest_label(struct forest forest, int64_t count, struct clustering *clustering);
