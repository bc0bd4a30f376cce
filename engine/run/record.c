/* The tables of stages and tasks. */
#include "engine/run/record.h"

#include "engine/plan/evaluate.h"

#include <math.h>

/* How far a family had got when its row was last written. */
enum { RECORDED_NOTHING, RECORDED_WAITING, RECORDED_EXPANDED, RECORDED_ENDED };

static int progress_of(const struct family *family)
{
    return family->complete || family->message ? RECORDED_ENDED
           : family->expanded                  ? RECORDED_EXPANDED
                                               : RECORDED_WAITING;
}

static void set_text(json_t *object, const char *name, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_object_set_new(object, name, json_string(valid));
}

/* The swept values; and the others too, once they can be known. */
static char *params_of(struct engine *engine, const struct task *task)
{
    const struct stage *stage = task->family->stage;
    json_auto_t *params = json_object();
    for (size_t i = 0; i < stage->axis_count; i++)
        set_text(params, stage->axes[i].name,
                 graph_label(engine->graph, &stage->axes[i], task_values(task)[i]));
    if (stage->declaration && stage->declaration->method)
        set_text(params, "method", stage->declaration->method);
    struct evaluation *evaluation = engine->binding->evaluation;
    evaluation->materialize = false;
    for (const struct entry *entry = stage->with.items; entry < stage->with.items + stage->with.count;
         entry++) {
        bool swept = entry->value.pieces[0].kind == PIECE_SWEPT && stage_axis(stage, entry->name) >= 0;
        if (!swept && (task->blockers == 0 || value_constant(&entry->value)) &&
            evaluate(evaluation, task->family, task_values(task), &entry->value, NULL))
            set_text(params, entry->name, evaluation->text->str);
    }
    return json_dumps(params, JSON_COMPACT);
}

static void write_task(struct engine *engine, struct task *task)
{
    const struct family *family = task->family;
    struct score score = family->scores ? family->scores[task->member] : (struct score){.mean = NAN};
    bool averaged = false;
    for (size_t i = 0; i < family->stage->axis_count; i++)
        averaged |= family->stage->axes[i].averaged;
    g_autofree char *params = params_of(engine, task);
    catalog_execute(engine->catalog, "REPLACE INTO task VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    "ititttiiffit", engine->run->id, family->stage->name, (int64_t)task->member,
                    task_state_names[task->state], params, task->attempt, (int64_t)task->reused,
                    (int64_t)score.won, averaged ? score.mean : (double)NAN, score.deviation,
                    (int64_t)score.count, task->message);
    task->changed = false;
}

static void write_stage(struct engine *engine, struct family *family)
{
    const struct stage *stage = family->stage;
    g_autoptr(GString) swept = g_string_new(NULL);
    for (size_t i = 0; i < stage->axis_count; i++)
        g_string_append_printf(swept, "%s%s", i ? " " : "", stage->axes[i].name);
    catalog_execute(engine->catalog, "REPLACE INTO stage VALUES (?, ?, ?, ?, ?, ?, ?)", "itittit",
                    engine->run->id, stage->name, (int64_t)stage->index, swept->str, stage->metric,
                    (int64_t)family->complete, family->message);
    /* Every task is new, or has a new score. */
    for (uint32_t i = 0; (family->recorded < RECORDED_EXPANDED || family->scores) && i < family->count; i++)
        write_task(engine, &family->tasks[i]);
    family->recorded = progress_of(family);
}

void record_changes(struct engine *engine)
{
    struct graph *graph = engine->graph;
    for (struct family *family = graph->families; family < graph->families + graph->workflow->stage_count;
         family++)
        if (family->recorded != progress_of(family))
            write_stage(engine, family);
    for (guint i = 0; i < engine->changed->len; i++)
        if (((struct task *)engine->changed->pdata[i])->changed)
            write_task(engine, engine->changed->pdata[i]);
    g_ptr_array_set_size(engine->changed, 0);
}

bool record_has_changes(const struct engine *engine)
{
    return engine->changed->len > 0 || store_has_changes(engine->store);
}
