/* Chooses the index that suits a cloud, and clusters with it. */
#include "stages/dbscan/dbscan.h"

#include "stages/compute/pages.h"
#include "stages/dbscan/grid.h"
#include "stages/dbscan/tree.h"

struct dbscan_index {
    int64_t count;
    uint32_t *rows; /* the row at each position; invalid rows come last */
    bool gridded;
    struct grid grid;
    struct tree tree;
};

struct dbscan_index *dbscan_index_build(const struct device *device, const struct cloud *cloud, double eps)
{
    struct dbscan_index *index = calloc(1, sizeof *index);
    if (!index)
        return NULL;
    index->count = cloud->rows;
    index->rows = pages_allocate(cloud->rows, sizeof *index->rows);
    index->gridded = grid_lay_out(&index->grid, cloud, eps);
    if (index->rows && (index->gridded ? grid_fill(&index->grid, device, cloud, index->rows)
                                       : tree_build(&index->tree, cloud, eps, index->rows)))
        return index;
    dbscan_index_free(index);
    return NULL;
}

void dbscan_index_free(struct dbscan_index *index)
{
    if (!index)
        return;
    grid_clear(&index->grid);
    tree_clear(&index->tree);
    free(index->rows);
    free(index);
}

bool dbscan_cluster(const struct dbscan_index *index, int64_t min_points, enum simd_level level,
                    struct clustering *clustering)
{
    struct forest forest = {.rows = index->rows, .links = pages_allocate(index->count, sizeof *forest.links)};
    if (!forest.links)
        return false;
    int64_t points = index->gridded ? index->grid.points : index->tree.points;
    bool searched = min_points <= points, grown = true;
    for (int64_t i = searched ? points : 0; i < index->count; i++)
        forest.links[i] = FOREST_NOISE;
    if (searched && index->gridded)
        grown = SIMD_SELECT(grid_search, level)->grow(&index->grid, (int32_t)min_points, forest);
    else if (searched)
        grown = SIMD_SELECT(tree_search, level)->grow(&index->tree, (int32_t)min_points, forest);
    bool labelled = grown && forest_label(forest, index->count, clustering);
    free(forest.links);
    return labelled;
}
