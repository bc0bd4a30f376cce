/* Each stretch is a state of its own, so memory does not grow with the rows. Nothing is saved until the first
 * checkpoint is due, and from then on everything. */
#include "stages/svm/trail.h"

#include "stages/svm/sizes.h"

#include <stdio.h>
#include <stdlib.h>

struct stretch {
    int64_t first, count;
    int16_t classes[];
};

struct trail {
    struct checkpoint *checkpoint;
    int64_t position;
    int states;            /* that have been loaded or saved */
    struct stretch *saved; /* the latest one loaded, or NULL after the last */
    struct stretch *fresh;
};

struct name {
    char text[32];
};

static struct name next_name(const struct trail *trail)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "classes-%d", trail->states + 1);
    return name;
}

static void load_next(struct trail *trail)
{
    free(trail->saved);
    trail->saved = checkpoint_load(trail->checkpoint, next_name(trail).text, &(size_t){0});
    trail->states += trail->saved != NULL;
}

struct trail *trail_new(struct checkpoint *checkpoint)
{
    struct trail *trail = calloc(1, sizeof *trail);
    struct stretch *fresh = calloc(1, sizeof *fresh + STRETCH_ROWS * sizeof *fresh->classes);
    if (!trail || !fresh) {
        free(trail);
        free(fresh);
        return NULL;
    }
    trail->checkpoint = checkpoint;
    trail->fresh = fresh;
    load_next(trail);
    return trail;
}

void trail_free(struct trail *trail)
{
    if (!trail)
        return;
    free(trail->saved);
    free(trail->fresh);
    free(trail);
}

static void record(struct trail *trail, const int32_t *category, int64_t count)
{
    struct stretch *fresh = trail->fresh;
    if (fresh->count == 0)
        fresh->first = trail->position;
    for (int64_t i = 0; i < count; i++)
        fresh->classes[fresh->count++] = (int16_t)category[i];
    bool full = fresh->count == STRETCH_ROWS;
    bool saving = checkpoint_due(trail->checkpoint) || (full && trail->states > 0);
    if (saving) {
        struct checkpoint_part part = {fresh, sizeof *fresh + (size_t)fresh->count * sizeof *fresh->classes};
        checkpoint_save(trail->checkpoint, next_name(trail).text, &part, 1);
        trail->states++;
    }
    if (saving || full)
        fresh->count = 0;
}

/* Classifies some of the rows, and says how many, or -1. */
static int64_t take_rows(struct trail *trail, const struct svm_predictor *predictor, const double **rows,
                         int64_t count, int32_t *category)
{
    while (trail->saved && trail->saved->first + trail->saved->count <= trail->position)
        load_next(trail);
    const struct stretch *saved = trail->saved;
    if (saved && saved->first <= trail->position) {
        count = smaller(count, saved->first + saved->count - trail->position);
        for (int64_t i = 0; i < count; i++)
            category[i] = saved->classes[trail->position - saved->first + i];
        return count;
    }
    count = smaller(count, saved ? saved->first - trail->position : STRETCH_ROWS - trail->fresh->count);
    if (!svm_predict(predictor, rows, count, category))
        return -1;
    if (!saved)
        record(trail, category, count);
    return count;
}

bool trail_predict(struct trail *trail, const struct svm_predictor *predictor, const double **rows,
                   int64_t count, int32_t *category)
{
    for (int64_t done = 0, taken; done < count; done += taken, trail->position += taken)
        if ((taken = take_rows(trail, predictor, rows + done, count - done, category + done)) < 0)
            return false;
    return true;
}
