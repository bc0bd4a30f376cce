/* Sends ready tasks to workers, and takes in what they report. */
#include "engine/run/flights.h"

#include "engine/plan/fit.h"
#include "engine/run/launch.h"

#include <inttypes.h>

/* A short task would spend much of its time waiting for us, so its slot gets this much work ahead. */
#define AHEAD_SECONDS 0.05
#define MAX_AHEAD 32

struct flight {
    struct task *task;
    size_t worker;
};

struct flights *flights_new(struct engine *engine, struct adoption *adoption)
{
    struct flights *flights = g_new(struct flights, 1);
    *flights = (struct flights){.engine = engine,
                                .adoption = adoption,
                                .by_folder = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return flights;
}

void flights_free(struct flights *flights)
{
    g_hash_table_unref(flights->by_folder);
    g_clear_error(&flights->error);
    g_free(flights->loss);
    g_free(flights);
}

static double now_of(const struct flights *flights)
{
    return flights->scheduler->kind->now(flights->scheduler);
}

static struct launch *prepare(struct flights *flights, struct task *task,
                              const struct reservation *reservation, GError **error)
{
    struct engine *engine = flights->engine;
    if (!binding_make(engine->binding, task, true, error) || !digest_equal(&engine->binding->key, &task->key))
        return NULL;
    g_autofree char *folder =
        g_strdup_printf("runs/%" PRId64 "/%s/%" PRId64 ".%" PRIu64, engine->run->id,
                        task->family->stage->name, engine->run->leg, ++flights->attempts);
    struct launch *launch = launch_make(engine, task, reservation, folder, error);
    double deadline = fit_deadline(reservation->holds->room->node.allocation);
    if (launch && deadline > 0)
        launch->expiry = MAX(deadline - now_of(flights), 1);
    return launch;
}

static void start(void *context, struct task *task, struct reservation *reservation)
{
    struct flights *flights = context;
    struct scheduler *scheduler = flights->scheduler;
    size_t worker = reservation->holds->room->node.worker;
    g_autoptr(GError) error = NULL;
    scoped(launch) *launch = prepare(flights, task, reservation, &error);
    if (!launch || !scheduler->kind->acquire(scheduler, worker, &error)) {
        task->hindered = error;
        if (error)
            engine_give_up(flights->engine, task, TASK_FAILED, "%s", error->message);
        else /* something that it reads has changed since it was examined */
            engine_recall(flights->engine, task);
        if (reservation->tasks.length == 0)
            capacity_release(flights->engine->capacity, reservation);
        return;
    }
    scheduler->kind->send(scheduler, worker, &(struct message){.kind = MESSAGE_LAUNCH, .launch = launch});
    task_clear_result(task);
    task->attempt = g_strdup(((struct attempt *)launch->attempts->pdata[0])->folder);
    struct flight *flight = g_new(struct flight, 1);
    *flight = (struct flight){task, worker};
    g_hash_table_insert(flights->by_folder, g_strdup(task->attempt), flight);
    task->module = g_intern_string(reservation->module->name);
    g_queue_push_tail(&reservation->tasks, task);
    engine_move(flights->engine, task, TASK_RUNNING);
}

/* Not while a later stage waits for room, which a slot that is always fed would never leave. */
static void send_ahead(struct flights *flights, double now)
{
    const GPtrArray *queues = flights->engine->queues,
                    *reservations = flights->engine->capacity->reservations;
    for (guint i = 0; queues->len && i < reservations->len; i++) {
        struct reservation *reservation = reservations->pdata[i];
        struct family *family = reservation && !reservation->slow ? reservation->family : NULL;
        if (!family || !family->stage->command || family->stage->parts || family->mean_seconds == 0 ||
            fit_is_expiring(reservation->holds->room->node.allocation, now))
            continue;
        while (family->ready.length && family->depth == ((struct family *)queues->pdata[0])->depth &&
               task_is_untroubled(g_queue_peek_head(&family->ready)) &&
               reservation->tasks.length + 1 < MIN(AHEAD_SECONDS / family->mean_seconds, MAX_AHEAD))
            start(flights, g_queue_peek_head(&family->ready), reservation);
    }
}

void flights_dispatch(struct flights *flights)
{
    double now = now_of(flights);
    adoption_occupy(flights->adoption, flights->engine);
    engine_dispatch(flights->engine, now, start, flights);
    send_ahead(flights, now);
}

/* NULL takes the oldest launch out of the slot. */
static void leave_slot(struct flights *flights, int64_t slot, struct task *task)
{
    struct reservation *reservation = flights->engine->capacity->reservations->pdata[slot];
    g_queue_remove(&reservation->tasks, task ? task : g_queue_peek_head(&reservation->tasks));
    reservation->slow = task;
    if (reservation->tasks.length == 0)
        capacity_release(flights->engine->capacity, reservation);
}

/* NULL for one that has been given back. */
static const struct module *module_of(const struct capacity *capacity, size_t worker)
{
    for (guint i = 0; i < capacity->all_rooms->len; i++) {
        const struct room *room = capacity->all_rooms->pdata[i];
        if (!room->gone && room->node.worker == worker)
            return room->node.module;
    }
    return NULL;
}

/* Those that were running when their worker died by itself may have killed it. */
static void suspect_running(const struct capacity *capacity, size_t worker)
{
    for (guint i = 0; i < capacity->reservations->len; i++) {
        struct reservation *reservation = capacity->reservations->pdata[i];
        if (reservation && reservation->holds->room->node.worker == worker)
            for (GList *item = reservation->tasks.head; item; item = item->next)
                ((struct task *)item->data)->suspicions++;
    }
}

/* Its journal says which of its tasks it finished, and which it may still be running. */
static void lose_worker(struct flights *flights, size_t worker, const struct message *message)
{
    struct engine *engine = flights->engine;
    const struct module *module = module_of(engine->capacity, worker);
    if (message->replaced)
        suspect_running(engine->capacity, worker);
    capacity_lose_worker(engine->capacity, worker, message->replaced);
    if (module) {
        g_autofree char *loss = g_strdup_printf("a worker of %s was lost: %s", module->name, message->text);
        const struct scheduler_settings *settings = &flights->scheduler->settings;
        if (!flights->loss || !g_str_has_suffix(flights->loss, message->text) || message->replaced)
            settings->notice(settings->context, loss);
        g_free(flights->loss);
        flights->loss = g_steal_pointer(&loss);
    }
    guint adopters = engine->adopters->len;
    GHashTableIter all;
    g_hash_table_iter_init(&all, flights->by_folder);
    for (void *value; g_hash_table_iter_next(&all, NULL, &value);)
        if (((struct flight *)value)->worker == worker) {
            g_ptr_array_add(engine->adopters, ((struct flight *)value)->task);
            g_hash_table_iter_remove(&all);
        }
    engine->resumed |= engine->adopters->len > adopters;
    if (engine->adopters->len > adopters && !flights->error)
        adoption_add(flights->adoption, engine->run->id, engine->run->leg, message->files, &flights->error);
}

void flights_receive(struct flights *flights, size_t worker, struct message *message)
{
    if (message->kind == MESSAGE_LOST) {
        lose_worker(flights, worker, message);
        return;
    }
    if (message->kind == MESSAGE_EXITED)
        leave_slot(flights, message->launch->slot, NULL);
    GPtrArray *attempts = message->launch->attempts;
    g_ptr_array_set_free_func(attempts, NULL);
    for (guint i = 0; i < attempts->len; i++) {
        scoped(attempt) *attempt = attempts->pdata[i];
        struct task *task = ((struct flight *)g_hash_table_lookup(flights->by_folder, attempt->folder))->task;
        if (message->kind != MESSAGE_STARTED)
            g_hash_table_remove(flights->by_folder, attempt->folder);
        if (message->kind == MESSAGE_RETURNED) {
            if (i == 0)
                leave_slot(flights, message->launch->slot, task);
            task_clear_result(task);
            engine_move(flights->engine, task, TASK_READY);
            continue;
        }
        if (message->kind == MESSAGE_ENDED)
            task->hindered =
                store_has_hindered(flights->engine->store, attempt, flights->error ? NULL : &flights->error);
        if (message->kind == MESSAGE_ENDED)
            engine_conclude(flights->engine, task, attempt);
        store_add(flights->engine->store, g_steal_pointer(&attempt));
    }
}
