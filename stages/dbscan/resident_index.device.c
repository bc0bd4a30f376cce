/* Builds the grid on a device. */
#include "stages/dbscan/resident_kernels.h"

DEVICE_KERNEL(dbscan_key_rows, struct scene, scene, row)
{
    scene->keys[row] = grid_row_key(&scene->grid, &scene->cloud, row);
    scene->rows[row] = (uint32_t)row;
}

/* Marks each cell's and block's last point, so that the marks before a point number its own. */
DEVICE_KERNEL(dbscan_mark_ends, struct scene, scene, position)
{
    int64_t after = scene->grid.points - 1 - position;
    uint64_t change = after > 0    ? scene->keys[position] ^ scene->keys[position + 1]
                      : after == 0 ? UINT64_MAX
                                   : 0;
    scene->cell_at[position] = change != 0;
    scene->block_at[position] = change >> SPACE_AXES != 0;
}

DEVICE_KERNEL(dbscan_list_points, struct scene, scene, position)
{
    const struct grid *grid = &scene->grid;
    uint32_t cell = scene->cell_at[position], block = scene->block_at[position];
    if (!position || cell != scene->cell_at[position - 1])
        grid->cell_points[cell] = (uint32_t)position;
    bool opens_block = !position || block != scene->block_at[position - 1];
    if (opens_block)
        grid->block_cells[block] = cell;
    if (position == grid->points) {
        for (int i = 0; i < GRID_PADDING; i++)
            grid->block_keys[grid->blocks + i] = INT64_MAX;
        return;
    }
    if (opens_block)
        grid->block_keys[block] = (int64_t)(scene->keys[position] >> SPACE_AXES);
    grid_place(grid, position, &scene->cloud, scene->rows[position]);
}

DEVICE_KERNEL(dbscan_measure_stretches, struct scene, scene, stretch)
{
    struct span points = {(uint32_t)(stretch * STRETCH_POINTS), (uint32_t)((stretch + 1) * STRETCH_POINTS)};
    scene->stretches[stretch] = grid_measure(&scene->grid, points);
}

DEVICE_KERNEL(dbscan_measure_cells, struct scene, scene, item)
{
    struct span cell = grid_cell(&scene->grid, (uint32_t)item);
    if (span_size(cell) < GRID_BOXED)
        return;
    struct box box = BOX_EMPTY;
    for (uint32_t position = cell.first; position < cell.end;) {
        bool whole = position % STRETCH_POINTS == 0 && cell.end - position >= STRETCH_POINTS;
        struct box part =
            whole ? scene->stretches[position / STRETCH_POINTS] : grid_point(&scene->grid, position);
        box_add(&box, &part);
        position += whole ? STRETCH_POINTS : 1;
    }
    scene->grid.boxes[cell.first / GRID_BOXED] = box;
}

DEVICE_KERNEL(dbscan_find_lines, struct scene, scene, item)
{
    const struct grid *grid = &scene->grid;
    scene->line_starts[item] = (uint32_t)grid_line_start(grid, item / grid->lines, (int)(item % grid->lines));
}
