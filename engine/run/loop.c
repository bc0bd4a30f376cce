/* Sends ready tasks to workers, takes in what they report, and keeps the catalog up to date. */
#include "engine/run/loop.h"

#include "engine/run/adoption.h"
#include "engine/run/forecast.h"
#include "engine/run/launch.h"
#include "engine/run/record.h"
#include "schedulers/scheduler.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define TICK_SECONDS 0.1
/* Workers' journals hold every result meanwhile. */
#define SAVE_SECONDS 0.5
#define STOP_SECONDS 10.0
/* A short task would spend much of its time waiting for us, so its slot gets this much work ahead. */
#define AHEAD_SECONDS 0.05
#define MAX_AHEAD 32

/* An attempt that has been sent to a worker, and has not ended. */
struct flight {
    struct task *task;
    size_t worker;
};

struct loop {
    const struct watcher *watcher;
    struct engine *engine;
    struct record record;
    struct scheduler *scheduler;
    GHashTable *flights; /* by folder */
    uint64_t launches;
    int signals;
    double saved, stopped; /* when; 0 for not yet */
    char *loss;            /* of the latest worker */
    GError *error;
};

static double now_of(const struct loop *loop)
{
    return loop->scheduler->kind->now(loop->scheduler);
}

static struct launch *prepare(struct loop *loop, struct task *task, const struct reservation *reservation,
                              GError **error)
{
    struct engine *engine = loop->engine;
    if (!binding_make(engine->binding, task, true, error) || !digest_equal(&engine->binding->key, &task->key))
        return NULL;
    g_autofree char *folder = g_strdup_printf("runs/%" PRId64 "/%s/%" PRId64 ".%" PRIu64, engine->run->id,
                                              task->family->stage->name, engine->run->leg, ++loop->launches);
    return launch_make(engine, task, reservation, folder, error);
}

static void start(void *context, struct task *task, struct reservation *reservation)
{
    struct loop *loop = context;
    struct scheduler *scheduler = loop->scheduler;
    size_t worker = module_worker(reservation->module, reservation->node);
    g_autoptr(GError) error = NULL;
    scoped(launch) *launch = prepare(loop, task, reservation, &error);
    if (!launch || !scheduler->kind->acquire(scheduler, worker, &error)) {
        if (error)
            engine_give_up(loop->engine, task, TASK_FAILED, "%s", error->message);
        else /* something that it reads has changed since it was examined */
            engine_recall(loop->engine, task);
        if (reservation->tasks.length == 0)
            capacity_release(loop->engine->capacity, reservation);
        return;
    }
    scheduler->kind->send(scheduler, worker, &(struct message){.kind = MESSAGE_LAUNCH, .launch = launch});
    task_clear_result(task);
    task->attempt = g_strdup(((struct attempt *)launch->attempts->pdata[0])->folder);
    struct flight *flight = g_new(struct flight, 1);
    *flight = (struct flight){task, worker};
    g_hash_table_insert(loop->flights, g_strdup(task->attempt), flight);
    task->module = g_intern_string(reservation->module->name);
    g_queue_push_tail(&reservation->tasks, task);
    engine_move(loop->engine, task, TASK_RUNNING);
}

/* Not while a later stage waits for room, which a slot that is always fed would never leave. */
static void send_ahead(struct loop *loop)
{
    const GPtrArray *queues = loop->engine->queues,
                    *reservations = capacity_reservations(loop->engine->capacity);
    for (guint i = 0; queues->len && i < reservations->len; i++) {
        struct reservation *reservation = reservations->pdata[i];
        struct family *family = reservation && !reservation->slow ? reservation->family : NULL;
        if (!family || !family->stage->command || family->mean_seconds == 0)
            continue;
        while (family->ready.length && family->depth == ((struct family *)queues->pdata[0])->depth &&
               reservation->tasks.length + 1 < MIN(AHEAD_SECONDS / family->mean_seconds, MAX_AHEAD))
            start(loop, g_queue_peek_head(&family->ready), reservation);
    }
}

/* NULL takes the oldest task out of the slot. */
static void leave_slot(struct loop *loop, int64_t slot, struct task *task)
{
    struct reservation *reservation = capacity_reservations(loop->engine->capacity)->pdata[slot];
    g_queue_remove(&reservation->tasks, task ? task : g_queue_peek_head(&reservation->tasks));
    reservation->slow = task;
    if (reservation->tasks.length == 0)
        capacity_release(loop->engine->capacity, reservation);
}

/* Its journal says which of its tasks it finished, and which it may still be running. */
static void lose_worker(struct loop *loop, size_t worker, const char *cause)
{
    struct engine *engine = loop->engine;
    if (!capacity_lose_worker(engine->capacity, worker))
        return;
    g_autofree char *loss =
        g_strdup_printf("a worker of %s was lost: %s", site_worker_module(engine->site, worker)->name, cause);
    if (!loop->loss || !g_str_has_suffix(loop->loss, cause))
        loop->watcher->notice(loop->watcher->context, loss);
    g_free(loop->loss);
    loop->loss = g_steal_pointer(&loss);
    engine->resumed = true;
    GHashTableIter flights;
    g_hash_table_iter_init(&flights, loop->flights);
    for (void *value; g_hash_table_iter_next(&flights, NULL, &value);)
        if (((struct flight *)value)->worker == worker) {
            g_ptr_array_add(engine->adopters, ((struct flight *)value)->task);
            g_hash_table_iter_remove(&flights);
        }
    if (!loop->error)
        adoption_add(loop->record.adoption, engine->run->id, engine->run->leg, worker, &loop->error);
}

static void receive(void *context, size_t worker, struct message *message)
{
    struct loop *loop = context;
    if (message->kind == MESSAGE_LOST) {
        lose_worker(loop, worker, message->text);
        return;
    }
    if (capacity_is_lost(loop->engine->capacity, worker))
        return;
    if (message->kind == MESSAGE_EXITED)
        leave_slot(loop, message->launch->slot, NULL);
    GPtrArray *attempts = message->launch->attempts;
    g_ptr_array_set_free_func(attempts, NULL);
    for (guint i = 0; i < attempts->len; i++) {
        scoped(attempt) *attempt = attempts->pdata[i];
        struct task *task = ((struct flight *)g_hash_table_lookup(loop->flights, attempt->folder))->task;
        if (message->kind != MESSAGE_STARTED)
            g_hash_table_remove(loop->flights, attempt->folder);
        if (message->kind == MESSAGE_RETURNED) {
            leave_slot(loop, message->launch->slot, task);
            task_clear_result(task);
            engine_move(loop->engine, task, TASK_READY);
            continue;
        }
        if (message->kind == MESSAGE_ENDED)
            engine_conclude(loop->engine, task, attempt);
        store_add(loop->engine->store, g_steal_pointer(&attempt));
    }
}

static bool save(struct loop *loop, GError **error)
{
    bool saved = record_save(&loop->record, error);
    loop->saved = now_of(loop);
    return saved;
}

/* Tasks that wait for an adopted attempt look again when it has ended, and find it in the catalog. */
static bool follow_adopted(struct loop *loop, GError **error)
{
    struct engine *engine = loop->engine;
    bool news;
    if (!adoption_read(loop->record.adoption, &news, error) || (news && !save(loop, error)))
        return false;
    for (guint i = engine->adopters->len; i-- > 0;) {
        struct task *task = engine->adopters->pdata[i];
        if (!g_hash_table_contains(engine->adopted, &task->key))
            engine_recall(engine, g_ptr_array_remove_index_fast(engine->adopters, i));
    }
    return true;
}

static void stop(struct loop *loop)
{
    loop->stopped = now_of(loop);
    adoption_stop(loop->record.adoption, loop->engine);
    for (size_t worker = 0; worker < loop->engine->site->worker_count; worker++)
        loop->scheduler->kind->send(loop->scheduler, worker, &(struct message){.kind = MESSAGE_STOP});
}

/* False once there is no more waiting: after a second signal, or if the workers do not answer. */
static bool heed_signals(struct loop *loop)
{
    struct signalfd_siginfo signal;
    bool signalled = read(loop->signals, &signal, sizeof signal) > 0;
    if (loop->stopped > 0)
        return !signalled && now_of(loop) - loop->stopped < STOP_SECONDS;
    if (signalled) {
        loop->watcher->notice(loop->watcher->context, "stopping the running tasks");
        stop(loop);
    }
    return true;
}

static bool advance(struct loop *loop, GError **error)
{
    struct engine *engine = loop->engine;
    do {
        if (!engine_settle(engine, error))
            return false;
        bool must_save = !loop->record.begun || store_has_retirements(engine->store);
        if (engine->queues->len && must_save && !save(loop, error))
            return false;
        adoption_occupy(loop->record.adoption, engine);
        engine_dispatch(engine, now_of(loop), start, loop);
        send_ahead(loop);
    } while (engine->graph->unblocked.length || engine->graph->may_grow);
    return true;
}

static bool drive(struct loop *loop, GError **error)
{
    struct engine *engine = loop->engine;
    for (double ticked = 0; heed_signals(loop);) {
        if (!follow_adopted(loop, error) || (loop->stopped == 0 && !advance(loop, error)))
            return false;
        if (g_hash_table_size(loop->flights) == 0 && engine->adopters->len == 0)
            break;
        double now = now_of(loop);
        if (now - ticked >= TICK_SECONDS) {
            ticked = now;
            loop->watcher->tick(loop->watcher->context, engine->graph);
            if (now - loop->saved >= SAVE_SECONDS && record_has_changes(&loop->record) && !save(loop, error))
                return false;
        }
        loop->scheduler->kind->wait(loop->scheduler, TICK_SECONDS);
        if (loop->error)
            return error_fail(error, "%s", loop->error->message);
    }
    return true;
}

/* A reader that leaves, as `| head` does, must not end the run. Nor must a hang-up under nohup. */
static int watch_signals(void)
{
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    int descriptor = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return descriptor;
}

static void observe(void *context, struct task *task)
{
    struct loop *loop = context;
    loop->watcher->task(loop->watcher->context, loop->engine->graph, task);
}

/* What a refused run found out about its inputs is kept. */
static bool begin(const struct project *project, struct adoption *adoption, GError **error)
{
    bool news;
    if (!adoption_read(adoption, &news, error) || (news && !store_save(project->store, error)))
        return false;
    if (forecast_admit(project, error))
        return run_take(project->catalog, project->run, error);
    store_save(project->store, NULL);
    return false;
}

bool loop_run(const struct project *project, const struct watcher *watcher, GError **error)
{
    scoped(adoption) *adoption = adoption_new(project->catalog, project->store, error);
    if (!adoption || !begin(project, adoption, error))
        return false;
    scoped(engine) *engine = engine_new(project, false);
    g_autoptr(GHashTable) flights = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct loop loop = {
        watcher, engine, {engine, adoption, false}, .flights = flights, .signals = watch_signals()};
    engine->adopted = adoption_running(adoption);
    engine->observe = observe;
    engine->context = &loop;
    g_autofree char *files = leg_files(project->run->id, project->run->leg);
    loop.scheduler = scheduler_open(&(struct scheduler_settings){
        project->site, catalog_workdir(project->catalog), files, loop.signals, receive, &loop});

    g_autoptr(GError) trouble = NULL;
    /* Examining finds the forecast's analyses, and misses what it retired, only once they are in the catalog.
     */
    if (!store_has_changes(project->store) || save(&loop, &trouble))
        drive(&loop, &trouble);
    struct ending ending = {.stopped = loop.stopped > 0,
                            .tidy = !loop.loss && g_hash_table_size(flights) == 0,
                            .trouble = trouble ? trouble->message : NULL,
                            .loss = loop.loss};
    bool recorded = record_end(&loop.record, ending, error);
    scheduler_close(loop.scheduler);
    close(loop.signals);
    g_clear_error(&loop.error);
    g_free(loop.loss);
    return recorded;
}
