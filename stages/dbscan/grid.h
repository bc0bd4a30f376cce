/* The index for up to three dimensions. Points are sorted into cells, so small that all points of one cell
 * are neighbours. Eight cells make a block, so large that a point's neighbours lie in the 27 blocks around
 * it. Only cells and blocks that hold points exist. Missing axes are zero, which adds nothing to a distance.
 */
#pragma once

#include "stages/dbscan/forest.h"
#include "stages/dbscan/geometry.h"

#include <stddef.h>

/* A cell's side over eps. It is over 1% from both 1 / 2 and 1 / sqrt(3), far more than rounding can move a
 * point within its cell. */
#define GRID_CELL_SIDE 0.57

/* Times eps, this covers the rounding in bounds that come from other sums than the rule's own. */
#define GRID_MARGIN 1e-13

/* The 27 blocks around one lie on 9 lines, and a line's three blocks follow each other in the index. */
#define GRID_LINES 9

/* A cell of this many points has its box stored. */
#define GRID_BOXED 16

/* So many entries after the last coordinate and the last key can be read, for the widest vector. */
#define GRID_PADDING 8

struct grid {
    double eps, reach;
    double origin[SPACE_AXES], cells_per_unit;
    int64_t steps[SPACE_AXES]; /* from a block's key to that of the next along an axis; 0 if there is none */
    int64_t key_limit;         /* above any block's key */
    int64_t points, cells, blocks;
    double *axes[SPACE_AXES]; /* coordinates by position; within a cell the rows rise */
    uint32_t *cell_points;    /* each cell's first position, and then the end */
    uint32_t *block_cells;    /* each block's first cell, likewise */
    int64_t *block_keys;      /* rising, and then INT64_MAX */
    struct box *boxes;        /* by a cell's first position / GRID_BOXED */
};

/* Positions or cells from first up to end. */
struct span {
    uint32_t first, end;
};

static inline uint32_t span_size(struct span span)
{
    return span.end - span.first;
}

/* The key of a point's block, and below it three bits for the cell. */
static inline uint64_t grid_key(const struct grid *grid, const double *point, int64_t columns)
{
    int64_t block = 0, corner = 0;
#pragma GCC unroll 3
    for (int64_t axis = 0; axis < columns; axis++) {
        int64_t cell = (int64_t)((point[axis] - grid->origin[axis]) * grid->cells_per_unit);
        block += (cell >> 1) * grid->steps[axis];
        corner = corner << 1 | (cell & 1);
    }
    return (uint64_t)(block << SPACE_AXES | corner);
}

static inline struct span grid_cell(const struct grid *grid, uint32_t cell)
{
    return (struct span){grid->cell_points[cell], grid->cell_points[cell + 1]};
}

/* A point, as a box without extent. */
static inline struct box grid_point(const struct grid *grid, int64_t position)
{
    double x = grid->axes[0][position], y = grid->axes[1][position], z = grid->axes[2][position];
    return (struct box){{x, y, z}, {x, y, z}};
}

/* The box around a cell's points, or NULL for a small cell. */
static inline const struct box *grid_box(const struct grid *grid, struct span cell)
{
    return span_size(cell) >= GRID_BOXED ? &grid->boxes[cell.first / GRID_BOXED] : NULL;
}

static inline struct box grid_measure(const struct grid *grid, struct span points)
{
    struct box box = BOX_EMPTY;
    for (uint32_t position = points.first; position < points.end; position++) {
        struct box point = grid_point(grid, position);
        box_add(&box, &point);
    }
    return box;
}

/* The box around any cell's points. */
static inline struct box grid_bounds(const struct grid *grid, struct span cell)
{
    return grid_box(grid, cell) ? *grid_box(grid, cell) : grid_measure(grid, cell);
}

/* Starts a zeroed grid. False if the cloud has too many columns, or spans more blocks than keys can name. */
bool grid_lay_out(struct grid *grid, const struct cloud *cloud, double eps);

/* Sorts the points in, and gives the row at each position. False if memory runs out. */
bool grid_fill(struct grid *grid, const struct device *device, const struct cloud *cloud, uint32_t *rows);
void grid_clear(struct grid *grid);

struct grid_search {
    /* Sets the links of all the grid's points. False if memory runs out. */
    bool (*grow)(const struct grid *grid, int32_t min_points, struct forest forest);
};

SIMD_DECLARE(struct grid_search, grid_search);
