/* DBSCAN on the grid, in three passes over the blocks: find the core points, join their cells, and give each
 * border point to a cluster. No list of neighbours is ever stored. */
#include "stages/compute/pages.h"
#include "stages/dbscan/contact.h"
#include "stages/dbscan/grid_count.h"

#include <omp.h>

#define CELLS_AROUND (27 * 8)

/* Blocks differ greatly in their work, so threads take them in many small parts. */
#define PARTS_FOR_EACH_THREAD 64

/* Up to this many, trying all points beats any choosing among them. */
#define FEW_POINTS 48

/* A cell with this many points counts their neighbours together. */
#define COMPANY 3

/* So many points of a cell are tried against all of another, before a cleverer search takes over. */
#define CONTACT_TRIES 16

struct search {
    struct grid grid;
    struct forest forest;
    int32_t min_points;
    int32_t *leaders; /* each cell's first core point, or FOREST_NOISE */
    bool *failed;
    int lines;
    int64_t offsets[GRID_LINES]; /* from a block's key to the lowest on each line; its own line comes first */
    int64_t cursors[GRID_LINES]; /* the first block at or past that key; they only move forward */
};

static void list_lines(struct search *search)
{
    static const int moves[GRID_LINES][2] = {{0, 0},   {-1, 0}, {1, 0},  {0, -1}, {0, 1},
                                             {-1, -1}, {-1, 1}, {1, -1}, {1, 1}};
    const int64_t *steps = search->grid.steps;
    for (int i = 0; i < GRID_LINES; i++)
        if ((steps[0] || !moves[i][0]) && (steps[2] || !moves[i][1]))
            search->offsets[search->lines++] = moves[i][0] * steps[0] + moves[i][1] * steps[2] - 1;
}

static void place_cursors(struct search *search, int64_t block)
{
    const int64_t *keys = search->grid.block_keys;
    for (int line = 0; line < search->lines; line++) {
        int64_t low = 0, high = search->grid.blocks;
        while (low < high) {
            int64_t middle = (low + high) / 2;
            if (keys[middle] < keys[block] + search->offsets[line])
                low = middle + 1;
            else
                high = middle;
        }
        search->cursors[line] = low;
    }
}

/* The cells on one of the lines around a block. */
static inline struct span line_cells(struct search *search, int64_t block, int line)
{
    const int64_t *keys = search->grid.block_keys;
    int64_t lowest = keys[block] + search->offsets[line], first = search->cursors[line];
    for (int passed = LANES; passed == LANES; first += passed)
        passed = __builtin_ctz(~lanes_bits(*(const integers *)(keys + first) < lowest));
    search->cursors[line] = first;
    int64_t end = first;
    for (int i = 0; i < 3; i++)
        end += keys[first + i] < lowest + 3;
    return (struct span){search->grid.block_cells[first], search->grid.block_cells[end]};
}

static inline struct span block_cells(const struct grid *grid, int64_t block)
{
    return (struct span){grid->block_cells[block], grid->block_cells[block + 1]};
}

static inline struct span points_of(const struct grid *grid, struct span cells)
{
    return (struct span){grid->cell_points[cells.first], grid->cell_points[cells.end]};
}

static inline void add_run(struct surroundings *around, struct span run)
{
    around->runs[around->count] = run;
    around->count += run.end > run.first;
    around->points += span_size(run);
}

static inline void survey(struct search *search, int64_t block, struct surroundings *around)
{
    const struct grid *grid = &search->grid;
    *around = (struct surroundings){0};
    for (int line = 0; line < search->lines; line++) {
        struct span run = points_of(grid, line_cells(search, block, line));
        if (line == 0 && span_size(run) > FEW_POINTS) {
            uint32_t own = points_of(grid, block_cells(grid, block)).first;
            add_run(around, (struct span){own, run.end});
            run.end = own;
        }
        add_run(around, run);
    }
}

/* Links each core point to its cell's first. */
static void find_core_points(struct search *search, int64_t block)
{
    const struct grid *grid = &search->grid;
    struct span cells = block_cells(grid, block);
    struct surroundings around;
    int32_t *links = search->forest.links, min_points = search->min_points;
    bool surveyed = false;
    for (uint32_t i = cells.first; i < cells.end; i++) {
        struct span cell = grid_cell(grid, i);
        int64_t size = span_size(cell);
        if (size < min_points && !surveyed) {
            survey(search, block, &around);
            surveyed = true;
        }
        bool open = size < min_points && around.points >= min_points;
        bool together = open && size >= COMPANY && min_points > FEW_POINTS;
        if (together)
            count_together(grid, &around, cell, min_points, links);
        int32_t leader = FOREST_NOISE;
        for (uint32_t position = cell.first; position < cell.end; position++) {
            bool core = together ? !links[position]
                        : open   ? !count_alone(grid, &around, position, min_points)
                                 : size >= min_points;
            leader = core && leader == FOREST_NOISE ? (int32_t)position : leader;
            links[position] = core ? leader : FOREST_NOISE;
        }
        search->leaders[i] = leader;
    }
}

static inline bool is_out_of_reach(const struct grid *grid, const struct box *box, struct span cell)
{
    const struct box *other = grid_box(grid, cell);
    return other && box_gap(box, other) > grid->reach;
}

static inline bool reaches_core_point(const struct search *search, const struct box *point, struct span cell)
{
    for (int64_t i = cell.first; i < cell.end; i += LANES)
        for (uint32_t bits = neighbours(&search->grid, point, i, cell.end); bits; bits &= bits - 1)
            if (forest_is_core(search->forest, i + __builtin_ctz(bits)))
                return true;
    return false;
}

static inline bool cells_touch(const struct search *search, struct span a, struct span b)
{
    const struct grid *grid = &search->grid;
    if (grid_box(grid, a) && is_out_of_reach(grid, grid_box(grid, a), b))
        return false;
    int tries = 0;
    for (uint32_t position = a.first; position < a.end; position++) {
        struct box point = grid_point(grid, position);
        if (!forest_is_core(search->forest, position) || is_out_of_reach(grid, &point, b))
            continue;
        if (reaches_core_point(search, &point, b))
            return true;
        if (++tries == CONTACT_TRIES) {
            enum contact contact = contact_find(grid, search->forest, a, b);
            if (contact == CONTACT_NO_MEMORY)
                __atomic_store_n(search->failed, true, __ATOMIC_RELAXED);
            return contact == CONTACT_TOUCHING;
        }
    }
    return false;
}

/* Adds the cells that hold core points to a list, and gives its new length. */
static inline int list_core_cells(const struct search *search, struct span cells, uint32_t *list, int count)
{
    for (uint32_t cell = cells.first; cell < cells.end; cell++) {
        list[count] = cell;
        count += search->leaders[cell] != FOREST_NOISE;
    }
    return count;
}

/* Joins each of a block's cells with those before it in the index. The nearest come first: they are the
 * likeliest to touch, and once they are joined most others are in the same cluster already. */
static void join_cells(struct search *search, int64_t block)
{
    const struct grid *grid = &search->grid;
    struct span cells = block_cells(grid, block);
    uint32_t own[8], earlier[CELLS_AROUND];
    int own_count = list_core_cells(search, cells, own, 0), count = 0;
    if (!own_count)
        return;
    for (int line = search->lines - 1; line >= 0; line--)
        if (search->offsets[line] < 0) {
            struct span run = line_cells(search, block, line);
            count = list_core_cells(search, (struct span){run.first, line ? run.end : cells.first}, earlier,
                                    count);
        }
    for (int i = 0; i < own_count; earlier[count++] = own[i++]) {
        int32_t root = forest_root(search->forest, search->leaders[own[i]]);
        for (int j = count - 1; j >= 0; j--) {
            int32_t other = forest_root(search->forest, search->leaders[earlier[j]]);
            if (other != root && cells_touch(search, grid_cell(grid, own[i]), grid_cell(grid, earlier[j])))
                root = forest_join(search->forest, root, other);
        }
    }
}

/* The cells around a block that hold core points, with their clusters' roots. */
struct core_cells {
    uint32_t cells[CELLS_AROUND];
    int32_t roots[CELLS_AROUND];
    int count;
};

/* Both give the root of the first cluster that reaches a point. This one suits sparse surroundings. */
static inline int32_t first_among_points(const struct search *search, const struct box *point,
                                         const struct surroundings *around)
{
    uint32_t near[FEW_POINTS + GRID_PADDING];
    int count = 0;
    for (const struct span *run = around->runs; run < around->runs + around->count; run++)
        for (int64_t i = run->first; i < run->end; i += LANES)
            count += lanes_list(neighbours(&search->grid, point, i, run->end), (uint32_t)i, near + count);
    int32_t best = FOREST_NOISE;
    for (int i = 0; i < count; i++)
        if (forest_is_core(search->forest, near[i])) {
            int32_t root = forest_root(search->forest, (int32_t)near[i]);
            best = forest_precedes(search->forest, root, best) ? root : best;
        }
    return best;
}

static inline int32_t first_among_cells(const struct search *search, const struct box *point,
                                        const struct core_cells *around)
{
    int32_t best = FOREST_NOISE;
    for (int i = 0; i < around->count; i++) {
        struct span cell = grid_cell(&search->grid, around->cells[i]);
        if (around->roots[i] != best && forest_precedes(search->forest, around->roots[i], best) &&
            !is_out_of_reach(&search->grid, point, cell) && reaches_core_point(search, point, cell))
            best = around->roots[i];
    }
    return best;
}

static void attach_border_points(struct search *search, int64_t block)
{
    const struct grid *grid = &search->grid;
    struct span points = points_of(grid, block_cells(grid, block));
    while (points.first < points.end && forest_is_core(search->forest, points.first))
        points.first++;
    if (points.first == points.end)
        return;
    struct surroundings around;
    struct core_cells cores;
    survey(search, block, &around);
    bool sparse = around.points <= FEW_POINTS;
    cores.count = 0;
    for (int line = 0; !sparse && line < search->lines; line++)
        cores.count = list_core_cells(search, line_cells(search, block, line), cores.cells, cores.count);
    for (int i = 0; i < cores.count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): it loses count of the list. */
        cores.roots[i] = forest_root(search->forest, search->leaders[cores.cells[i]]);
    for (uint32_t position = points.first; position < points.end; position++)
        if (!forest_is_core(search->forest, position)) {
            struct box point = grid_point(grid, position);
            int32_t root = sparse ? first_among_points(search, &point, &around)
                                  : first_among_cells(search, &point, &cores);
            forest_set_link(search->forest, position, forest_border(root));
        }
}

static void visit_blocks(struct search search, void (*visit)(struct search *, int64_t))
{
    int64_t blocks = search.grid.blocks, parts = PARTS_FOR_EACH_THREAD * omp_get_max_threads();
#pragma omp parallel for schedule(dynamic) firstprivate(search)
    for (int64_t part = 0; part < parts; part++) {
        int64_t first = blocks * part / parts, end = blocks * (part + 1) / parts;
        if (first < end)
            place_cursors(&search, first);
        for (int64_t block = first; block < end; block++)
            visit(&search, block);
    }
}

static bool grow(const struct grid *grid, int32_t min_points, struct forest forest)
{
    bool failed = false;
    struct search search = {.grid = *grid, .forest = forest, .min_points = min_points, .failed = &failed};
    if (!(search.leaders = pages_allocate(grid->cells, sizeof *search.leaders)))
        return false;
    list_lines(&search);
    visit_blocks(search, find_core_points);
    visit_blocks(search, join_cells);
    /* With one neighbour a point is a core point itself. */
    if (min_points > 2)
        visit_blocks(search, attach_border_points);
    free(search.leaders);
    return !failed;
}

const struct grid_search SIMD_NAME(grid_search) = {grow};
