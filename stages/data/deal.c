/* Deals rows and blocks out to sides, for `split` and for folds. */
#include "stages/data/deal.h"

#include "stages/compute/random.h"
#include "stages/data/census.h"
#include "workflows/model/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS_PER_CLASS 16 /* blocks grow while an average class still fills that many */
#define LARGE_BLOCK 64      /* but no further once they are this wide */

/* Which side gets the next `size` rows of a class, of which side i has held[i], among totals[i] in all: one
 * that has none yet, or else the one that falls furthest short of its share. */
static int choose_side(const struct deal *deal, const int64_t *held, const int64_t *totals, int64_t size)
{
    int best = 0;
    double best_load = INFINITY;
    for (int i = 0; i < deal->sides; i++) {
        double load = held[i] ? ((double)held[i] + (double)size / 2) / deal->shares[i] : 0;
        /* Equal sides take turns. Of unequal ones the first, for training, is served first. */
        if (load < best_load ||
            (load == best_load && deal->shares[i] == deal->shares[best] && totals[i] < totals[best])) {
            best = i;
            best_load = load;
        }
    }
    return best;
}

static void set_quotas(const struct deal *deal, int64_t rows, int64_t *quotas, int64_t *totals)
{
    int64_t left = rows;
    for (int i = 0; i < deal->sides; i++) {
        quotas[i] = MAX((int64_t)(deal->shares[i] * (double)rows) - 1, 0);
        totals[i] += quotas[i];
        left -= quotas[i];
    }
    for (; left > 0; left--) {
        int side = choose_side(deal, quotas, totals, 1);
        quotas[side]++;
        totals[side]++;
    }
}

void deal_rows(const struct deal *deal, const int32_t *labels, int64_t rows, bool unlabelled_too,
               int32_t *side)
{
    scoped(census) *census = census_new();
    census_add(census, labels, rows);
    g_autofree int64_t *quotas = g_new0(int64_t, (size_t)(census->count * deal->sides));
    g_autofree int64_t *totals = g_new0(int64_t, (size_t)deal->sides);
    for (int64_t i = 0; i < census->count; i++)
        if (unlabelled_too || census->classes[i].label != DATASET_UNLABELLED)
            set_quotas(deal, census->classes[i].rows, quotas + i * deal->sides, totals);

    /* Each row draws one of the places that its class has left. */
    uint64_t state = deal->seed;
    for (int64_t row = 0; row < rows; row++) {
        side[row] = -1;
        if (!unlabelled_too && labels[row] == DATASET_UNLABELLED)
            continue;
        int64_t class = census_find(census, labels[row]), *quota = quotas + class * deal->sides;
        int64_t place = random_below(&state, census->classes[class].rows--);
        for (side[row] = 0; place >= quota[side[row]]; side[row]++)
            place -= quota[side[row]];
        quota[side[row]]--;
    }
}

struct grid {
    const int32_t *labels;
    int64_t height, width;
    int64_t block, across, down; /* a block's width, and how many blocks there are */
};

/* The pixels of one class in one block. */
struct part {
    int64_t class_rows, class, block, pixels;
    uint64_t lot;
};

/* Small classes first, since they have the least choice, and a class's blocks at random. */
static int by_turn(const void *a, const void *b)
{
    const struct part *first = a, *second = b;
    if (first->class_rows != second->class_rows)
        return first->class_rows < second->class_rows ? -1 : 1;
    if (first->class != second->class)
        return first->class < second->class ? -1 : 1;
    return (first->lot > second->lot) - (first->lot < second->lot);
}

static GArray *list_parts(const struct grid *grid, const struct census *census, uint64_t seed)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct part));
    g_autofree guint *latest = g_new0(guint, (size_t)census->count); /* each class's part, plus one */
    for (int64_t block = 0; block < grid->across * grid->down; block++) {
        int64_t top = block / grid->across * grid->block, left = block % grid->across * grid->block;
        guint earlier = parts->len;
        for (int64_t y = top; y < MIN(top + grid->block, grid->height); y++)
            for (int64_t x = left; x < MIN(left + grid->block, grid->width); x++) {
                int32_t label = grid->labels[y * grid->width + x];
                if (label == DATASET_UNLABELLED)
                    continue;
                int32_t class = census_find(census, label);
                if (latest[class] <= earlier) {
                    struct part part = {census->classes[class].rows, class, block, 0, random_next(&seed)};
                    latest[class] = g_array_append_val(parts, part)->len;
                }
                g_array_index(parts, struct part, latest[class] - 1).pixels++;
            }
    }
    g_array_sort(parts, by_turn);
    return parts;
}

/* Deals the blocks of one class that earlier classes have left. */
static void deal_class(const struct deal *deal, const struct part *parts, guint count, int64_t *totals,
                       int32_t *block_side)
{
    g_autofree int64_t *held = g_new0(int64_t, (size_t)deal->sides);
    for (guint i = 0; i < count; i++)
        if (block_side[parts[i].block] >= 0)
            held[block_side[parts[i].block]] += parts[i].pixels;
    for (guint i = 0; i < count; i++)
        if (block_side[parts[i].block] < 0) {
            int side = block_side[parts[i].block] = choose_side(deal, held, totals, parts[i].pixels);
            held[side] += parts[i].pixels;
            totals[side] += parts[i].pixels;
        }
}

/* Says whether every side got something. */
static bool deal_grid(const struct deal *deal, struct grid *grid, const struct census *census, int32_t *side)
{
    grid->across = (grid->width + grid->block - 1) / grid->block;
    grid->down = (grid->height + grid->block - 1) / grid->block;
    size_t blocks = (size_t)(grid->across * grid->down);
    g_autofree int32_t *block_side = memset(g_new(int32_t, blocks), -1, blocks * sizeof(int32_t));
    g_autofree int64_t *totals = g_new0(int64_t, (size_t)deal->sides);
    g_autoptr(GArray) list = list_parts(grid, census, deal->seed);
    const struct part *parts = (const struct part *)list->data;
    for (guint first = 0, end = 0; first < list->len; first = end) {
        while (end < list->len && parts[end].class == parts[first].class)
            end++;
        deal_class(deal, parts + first, end - first, totals, block_side);
    }
    for (int64_t y = 0, row = 0; y < grid->height; y++)
        for (int64_t x = 0; x < grid->width; x++, row++)
            side[row] = grid->labels[row] == DATASET_UNLABELLED
                            ? -1
                            : block_side[y / grid->block * grid->across + x / grid->block];
    for (int i = 0; i < deal->sides; i++)
        if (totals[i] == 0)
            return false;
    return true;
}

void deal_blocks(const struct deal *deal, const int32_t *labels, int64_t height, int64_t width, int64_t gap,
                 int32_t *side)
{
    scoped(census) *census = census_new();
    census_add(census, labels, height * width);
    int32_t unlabelled = census_find(census, DATASET_UNLABELLED);
    int64_t labelled = height * width - (unlabelled < 0 ? 0 : census->classes[unlabelled].rows);
    int64_t class_rows = labelled / MAX(census->count - (unlabelled >= 0), 1);

    /* Widths double, so that the folds of a split image lie on the same grid as the split. */
    struct grid grid = {.labels = labels, .height = height, .width = width};
    grid.block = 3 * MAX(gap, DEAL_DEFAULT_GAP);
    while (grid.block < LARGE_BLOCK && 4 * grid.block * grid.block * BLOCKS_PER_CLASS <= class_rows)
        grid.block *= 2;
    while (!deal_grid(deal, &grid, census, side) && grid.block > 1)
        grid.block /= 2;
}

bool dataset_assign_folds(const struct dataset *dataset, const int32_t *labels, int folds, uint64_t seed,
                          int32_t *fold, GError **error)
{
    const struct dataset_header *header = dataset_header(dataset);
    int64_t labelled = 0;
    for (int64_t row = 0; row < header->rows; row++)
        labelled += labels[row] != DATASET_UNLABELLED;
    if (labelled < folds)
        return error_fail(error, "%s: %s labelled rows are too few for %d folds; lower `folds`",
                          header->source, units_count(labelled).text, folds);
    g_autofree double *shares = g_new(double, (size_t)folds);
    for (int i = 0; i < folds; i++)
        shares[i] = 1.0 / folds;
    struct deal deal = {.sides = folds, .shares = shares, .seed = seed};
    if (header->kind == DATA_IMAGE && header->split != SPLIT_RANDOM)
        deal_blocks(&deal, labels, header->height, header->width, header->gap, fold);
    else
        deal_rows(&deal, labels, header->rows, false, fold);
    return true;
}
