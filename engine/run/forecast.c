/* Plays a run through. */
#include "engine/run/forecast.h"

#include "engine/plan/gather.h"
#include "engine/run/analysis.h"
#include "workflows/model/files.h"

#include <math.h>

/* Of further files, a forecast looks at the start alone. A run analyses them on its modules. */
#define ANALYSIS_BUDGET (INT64_C(1) << 30)
/* On the forecast's clock, for a task whose time is unknown. */
#define NOMINAL_SECONDS 1.0
#define SUPPLY_SECONDS 0.1

struct player {
    struct forecast *forecast;
    struct engine *engine;
    GQueue running; /* reservations, by their ends */
    double now;
    double supplied; /* when the jobs were last reviewed */
    bool granted;    /* or taken back, since then */
    int64_t budget;
};

static double end_of(const struct reservation *reservation)
{
    return reservation->start + (isnan(reservation->seconds) ? NOMINAL_SECONDS : reservation->seconds);
}

static void analyse_here(struct player *player, struct task *task)
{
    struct engine *engine = player->engine;
    g_autoptr(GError) error = NULL;
    if (!binding_make(engine->binding, task, true, &error)) {
        engine_give_up(engine, task, TASK_FAILED, "%s", error->message);
        return;
    }
    int64_t size = g_array_index(engine->binding->in, struct bound, 0).file.size;
    if (size > player->budget && analysis_skim(task)) {
        engine_recall(engine, task);
        return;
    }
    player->budget -= size <= player->budget ? size : 0;
    g_autofree char *name = g_uuid_string_random(), *folder = path_join("analyses", name);
    scoped(attempt) *attempt = analysis_run_here(engine, task, folder, &error);
    if (attempt)
        engine_conclude(engine, task, attempt);
    else
        engine_give_up(engine, task, TASK_FAILED, "%s", error->message);
    if (attempt && attempt->outcome == OUTCOME_DONE)
        store_add(engine->store, g_steal_pointer(&attempt));
}

/* The recipe of this member, or else of another, when the stage last ran. */
static char *last_recipe(const struct engine *engine, const struct task *task)
{
    sqlite3_stmt *row = catalog_query(
        engine->catalog,
        "SELECT recipe FROM task JOIN attempt ON attempt.folder = task.attempt WHERE task.stage = ?2 AND "
        "task.run ="
        " (SELECT id FROM run WHERE workflow = ?1 AND EXISTS (SELECT 1 FROM task WHERE task.run = run.id AND"
        " stage = ?2 AND attempt NOT NULL) ORDER BY id DESC LIMIT 1) ORDER BY task.member != ?3 LIMIT 1",
        "tti", engine->graph->workflow->name, task->family->stage->name, (int64_t)task->member);
    char *recipe = catalog_step(engine->catalog, row) ? g_strdup(column_text(row, 0)) : NULL;
    sqlite3_reset(row);
    return recipe;
}

static char *explain_rerun(struct engine *engine, const struct task *task)
{
    const struct family *family = task->family;
    if (engine_is_forced(engine, family->stage))
        return g_strdup("it is forced");
    if (!family->stage->cache)
        return g_strdup("it has 'cache: false'");
    g_autofree char *old = last_recipe(engine, task);
    if (!old)
        return g_strdup("it has not run before");
    for (size_t i = 0; task->provisional && i < family->stage->link_count; i++)
        if (family->bonds[i].source->foreseen)
            return g_strdup_printf("it runs if the results of '%s' change",
                                   family->bonds[i].source->stage->name);
    g_autofree char *difference = binding_make(engine->binding, task, false, NULL)
                                      ? recipe_difference(old, engine->binding->recipe->str)
                                      : NULL;
    return difference ? g_strconcat(difference, " changed", NULL)
                      : g_strdup("its last attempt left no intact result");
}

static struct allotment *allotment_on(struct player *player, const struct task *task,
                                      const struct reservation *reservation, const struct module *module)
{
    GArray *allotments = player->forecast->stages[task->family->stage->index].allotments;
    for (guint i = 0; i < allotments->len; i++)
        if (g_array_index(allotments, struct allotment, i).module == module)
            return &g_array_index(allotments, struct allotment, i);
    struct allotment first = {.module = module,
                              .start = reservation->start,
                              .reason = placement_explain(player->engine->site, task, reservation)};
    g_array_append_val(allotments, first);
    return &g_array_index(allotments, struct allotment, allotments->len - 1);
}

static void allot(struct player *player, const struct task *task, const struct reservation *reservation,
                  const struct module *module)
{
    struct stage_forecast *stage = &player->forecast->stages[task->family->stage->index];
    if (!stage->why)
        stage->why = explain_rerun(player->engine, task);
    struct allotment *allotment = allotment_on(player, task, reservation, module);
    int cores = 0;
    for (const struct hold *hold = reservation->holds; hold < reservation->holds + reservation->count; hold++)
        if (hold->room->node.module == module) {
            cores += hold->cores;
            allotment->cores = MAX(allotment->cores, cores);
            allotment->memory = MAX(allotment->memory, hold->memory);
        }
    allotment->tasks++;
    allotment->end = MAX(allotment->end, end_of(reservation));
    allotment->untimed |= isnan(reservation->seconds) != 0;
    allotment->provisional |= task->provisional;
    if (allotment->untimed)
        player->forecast->seconds = NAN;
}

static void start(void *context, struct task *task, struct reservation *reservation)
{
    struct player *player = context;
    for (const struct hold *hold = reservation->holds; hold < reservation->holds + reservation->count; hold++)
        if (hold == reservation->holds || hold->room->node.module != hold[-1].room->node.module)
            allot(player, task, reservation, hold->room->node.module);
    g_queue_push_tail(&reservation->tasks, task);
    GList *before = player->running.tail;
    while (before && end_of(before->data) > end_of(reservation))
        before = before->prev;
    g_queue_insert_after(&player->running, before, reservation);
    engine_move(player->engine, task, TASK_RUNNING);
}

/* Every job starts at once. */
static void grant(void *context, struct allocation *allocation)
{
    struct player *player = context;
    allocation->state = ALLOCATION_RUNNING;
    allocation->arrived = player->now;
    for (size_t i = 0; i < allocation->count; i++)
        for (int node = 0; node < allocation->components[i].nodes; node++) {
            struct site_node granted = allocation_node(allocation, i, 0);
            capacity_add(player->engine->capacity, &granted);
        }
    player->granted = true;
}

static void take_back(void *context, struct allocation *allocation, size_t component)
{
    ((struct player *)context)->granted = true;
    allocation->state = component ? allocation->state : ALLOCATION_ENDED;
}

static void dispatch(struct player *player)
{
    struct supply *supply = player->forecast->supply;
    do {
        engine_dispatch(player->engine, player->now, start, player);
        player->granted = false;
        bool idle = player->running.length == 0;
        if (!supply ||
            (idle ? !player->engine->queues->len : player->now < player->supplied + SUPPLY_SECONDS))
            return;
        player->supplied = player->now;
        /* An idle job may be in the way, until it is given back. */
        if (supply_update(supply, player->now) && idle && !player->granted) {
            player->now++;
            player->granted = true;
        }
    } while (player->granted);
}

static bool play(struct player *player, GError **error)
{
    struct engine *engine = player->engine;
    while (engine_settle(engine, error)) {
        struct family *first = engine->queues->len ? engine->queues->pdata[0] : NULL;
        if (first && task_is_analysis(first->tasks)) {
            analyse_here(player, first->tasks);
            continue;
        }
        dispatch(player);
        if (player->running.length == 0) {
            player->forecast->seconds += player->now;
            return true;
        }
        player->now = end_of(g_queue_peek_head(&player->running));
        while (player->running.length && end_of(g_queue_peek_head(&player->running)) <= player->now) {
            struct reservation *reservation = g_queue_pop_head(&player->running);
            engine_move(engine, g_queue_peek_head(&reservation->tasks), TASK_DONE);
            capacity_release(engine->capacity, reservation);
        }
    }
    g_queue_clear(&player->running);
    return false;
}

static void allotment_clear(void *allotment)
{
    g_free(((struct allotment *)allotment)->reason);
}

static struct forecast *make(const struct project *project, bool heed_force, GError **error)
{
    scoped(forecast) *forecast = g_new(struct forecast, 1);
    *forecast = (struct forecast){engine_new(project, true),
                                  g_new0(struct stage_forecast, project->workflow->stage_count), NULL, 0};
    for (size_t i = 0; i < project->workflow->stage_count; i++) {
        forecast->stages[i].allotments = g_array_new(FALSE, FALSE, sizeof(struct allotment));
        g_array_set_clear_func(forecast->stages[i].allotments, allotment_clear);
    }
    if (!heed_force)
        forecast->engine->forced = NULL;
    struct player player = {.forecast = forecast, .engine = forecast->engine, .budget = ANALYSIS_BUDGET};
    if (project->site->has_jobs)
        forecast->supply = supply_new(forecast->engine, (struct supplier){grant, take_back, &player});
    return play(&player, error) ? g_steal_pointer(&forecast) : NULL;
}

struct forecast *forecast_make(const struct project *project, GError **error)
{
    return make(project, true, error);
}

void forecast_free(struct forecast *forecast)
{
    for (size_t i = 0; i < forecast->engine->graph->workflow->stage_count; i++) {
        g_array_unref(forecast->stages[i].allotments);
        g_free(forecast->stages[i].why);
    }
    g_free(forecast->stages);
    g_clear_pointer(&forecast->supply, supply_free);
    engine_free(forecast->engine);
    g_free(forecast);
}

/* A line for the first such failure of each stage. */
static bool report_failures(const struct forecast *forecast, bool unfit, enum error_code code, GError **error)
{
    const struct graph *graph = forecast->engine->graph;
    g_autoptr(GString) text = g_string_new(NULL);
    for (const struct family *family = graph->families;
         family < graph->families + graph->workflow->stage_count; family++) {
        const struct task *failed = NULL;
        for (uint32_t i = 0; !failed && family->counts[TASK_FAILED] && i < family->count; i++)
            if (family->tasks[i].state == TASK_FAILED && family->tasks[i].unfit == unfit)
                failed = &family->tasks[i];
        if (!failed && (unfit || !family->message))
            continue;
        const struct stage *stage = family->stage;
        g_string_append_printf(text, "%s%s:%d:%d: ", text->len ? "\n" : "", graph->workflow->file,
                               stage->place.line, stage->place.column);
        if (failed)
            task_describe(text, graph, failed);
        g_string_append_printf(text, "%s: %s", failed ? "" : stage->name,
                               failed ? failed->message : family->message);
    }
    if (text->len)
        g_set_error_literal(error, ERROR_DOMAIN, (int)code, text->str);
    return text->len == 0;
}

bool forecast_check_fit(const struct forecast *forecast, GError **error)
{
    return report_failures(forecast, true, ERROR_INVALID, error);
}

bool forecast_check_tasks(const struct forecast *forecast, GError **error)
{
    return report_failures(forecast, false, ERROR_FAILED, error);
}

/* What a command needs is in the file, so most workflows of commands need no forecast. */
static bool surely_fits(const struct project *project)
{
    for (size_t i = 0; i < project->workflow->stage_count; i++) {
        struct family family = {.stage = project->workflow->stages[i]};
        if (family.stage->declaration ||
            !placement_check(project->site, &(struct task){.family = &family}, NULL))
            return false;
    }
    return true;
}

static bool retire_forced(const struct project *project, GError **error)
{
    scoped(forecast) *unforced = make(project, false, error);
    for (char **name = project->run->forced; unforced && *name; name++) {
        const struct family *family =
            &unforced->engine->graph->families[workflow_stage(project->workflow, *name)->index];
        for (const struct task *task = family->tasks; task < family->tasks + family->count; task++)
            if (task->result)
                store_retire(project->store, task->key, 0);
    }
    return unforced;
}

bool forecast_admit(const struct project *project, GError **error)
{
    if (!surely_fits(project)) {
        scoped(forecast) *forecast = forecast_make(project, error);
        if (!forecast || !forecast_check_fit(forecast, error))
            return false;
    }
    return project->run->id || !project->run->forced || retire_forced(project, error);
}
