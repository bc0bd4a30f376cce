/* Expands `each` and `sweep`. */
#include "engine/plan/expand.h"

#include "engine/plan/evaluate.h"
#include "workflows/language/problems.h"
#include "workflows/language/sweep.h"
#include "workflows/model/units.h"

#include <string.h>

struct expansion {
    struct graph *graph;
    struct family *family;
    GPtrArray **own; /* the current values of each of its own axes */
    GPtrArray *rows;
    size_t count;
};

/* Stands in for values that cannot be had, so that there is a task to skip or to foresee. */
static GPtrArray *placeholder(void)
{
    GPtrArray *values = g_ptr_array_new();
    g_ptr_array_add(values, "");
    return values;
}

static GPtrArray *expand_axis(struct expansion *expansion, const struct axis *axis,
                              const char *const *inherited, GError **error)
{
    struct family *family = expansion->family;
    scoped(evaluation) *evaluation = evaluation_new(expansion->graph);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < axis->count; i++) {
        if (!evaluate(evaluation, family, inherited, &axis->items[i], error))
            return NULL;
        family->guessed |= evaluation->unknown;
        g_ptr_array_add(texts, g_strdup(evaluation->text->str));
    }
    g_autoptr(GError) problem = NULL;
    GPtrArray *values = sweep_values(axis, (const char *const *)texts->pdata,
                                     store_workdir(expansion->graph->store), &problem);
    if (values)
        return values;
    if (!family->guessed && !family_follows_foreseen(family)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    family->guessed = true;
    return placeholder();
}

static bool is_constant(const struct axis *axis)
{
    for (size_t i = 0; i < axis->count; i++)
        if (!value_constant(&axis->items[i]))
            return false;
    return true;
}

static bool has_sources(struct family *family, const char *const *inherited)
{
    for (size_t i = 0; i < family->stage->link_count; i++)
        if (family->bonds[i].link->early && bond_chosen(&family->bonds[i], inherited).count == 0)
            return false;
    return true;
}

static bool expand_own_axes(struct expansion *expansion, const char *const *inherited, GError **error)
{
    const struct stage *stage = expansion->family->stage;
    bool possible = has_sources(expansion->family, inherited);
    for (size_t i = stage->inherited; i < stage->axis_count; i++) {
        bool constant = is_constant(&stage->axes[i]);
        if (constant && expansion->own[i])
            continue;
        expansion->own[i] = possible || (constant && stage->axes[i].kind != AXIS_FILES)
                                ? expand_axis(expansion, &stage->axes[i], inherited, error)
                                : placeholder();
        if (!expansion->own[i])
            return false;
        g_ptr_array_add(expansion->family->texts, expansion->own[i]);
    }
    return true;
}

static bool add_members(struct expansion *expansion, const char *const *inherited, GError **error)
{
    const struct stage *stage = expansion->family->stage;
    GPtrArray **own = expansion->own;
    if (!expand_own_axes(expansion, inherited, error))
        return false;
    double count = 1;
    for (size_t i = stage->inherited; i < stage->axis_count; i++)
        count = stage->zipped ? MAX(count, own[i]->len) : count * own[i]->len;
    if ((double)expansion->count + count > WORKFLOW_MAX_TASKS)
        return error_invalid(error, "it has more than %s tasks, which is the limit",
                             units_count(WORKFLOW_MAX_TASKS).text);
    g_ptr_array_set_size(expansion->rows, (int)((expansion->count + (size_t)count) * stage->axis_count + 1));
    for (size_t member = 0; member < (size_t)count; member++) {
        const char **row = (const char **)expansion->rows->pdata + expansion->count++ * stage->axis_count;
        memcpy(row, inherited, stage->inherited * sizeof *row);
        for (size_t i = stage->axis_count, rest = member; i-- > stage->inherited;) {
            row[i] = own[i]->pdata[rest % own[i]->len];
            rest /= stage->zipped ? 1 : own[i]->len;
        }
    }
    return true;
}

bool expand_family(struct graph *graph, struct family *family, GError **error)
{
    const struct stage *stage = family->stage;
    family->texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autofree GPtrArray **own = g_new0(GPtrArray *, stage->axis_count);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    struct expansion expansion = {graph, family, own, rows, 0};
    const struct family *parent = stage->each ? &graph->families[stage->each->index] : NULL;
    if (!parent && !add_members(&expansion, WORDS(""), error))
        return false;
    family->guessed |= parent && (parent->guessed || (stage->each_best && parent->foreseen));
    for (uint32_t i = 0; parent && i < parent->count; i++)
        if ((!stage->each_best || parent->scores[i].won) &&
            !add_members(&expansion, task_values(&parent->tasks[i]), error))
            return false;
    family->foreseen = family->guessed;
    family_populate(family, (const char **)g_ptr_array_free(g_steal_pointer(&rows), FALSE),
                    (uint32_t)expansion.count);
    return true;
}
