/* Places tasks on the nodes' free cores, memory and GPUs, and explains it. */
#include "engine/plan/placement.h"

#include "engine/plan/cost.h"
#include "engine/plan/fit.h"
#include "engine/plan/gang.h"

#include <math.h>

/* A thread with less work than this is not worth starting. */
#define LEAST_THREAD_SECONDS 0.005
/* A module must promise to be this much quicker to be taken over a plainer one, or to be waited for. */
#define WORTHWHILE 0.95
/* A cache leaves the rest of its share of memory to the system. */
#define CACHE_SHARE 0.75

/* No cores mean no offer. */
struct offer {
    struct hold hold;
    double seconds;
};

static int least_cores(const struct task *task)
{
    return MAX(task->family->stage->resources.cores, 1);
}

/* The most cores that it can use, where the workflow has not said. */
static int useful_cores(const struct task *task, int most, int64_t memory)
{
    if (task->family->stage->resources.cores || !task->estimate)
        return least_cores(task);
    int cores = (int)fmin(most, fmax(task->estimate->parallel / LEAST_THREAD_SECONDS, 1));
    while (cores > 1 && fit_memory(task, cores) > memory)
        cores--;
    return cores;
}

/* An errand is not worth a job of its own, so it may use any job that there is. */
static bool may_use(const struct capacity *capacity, const struct module *module, const struct task *task)
{
    const struct stock *stock = capacity_stock(capacity, module);
    if (!stock->rooms->len)
        return false;
    return task->family->errand && ((struct room *)stock->rooms->pdata[0])->node.allocation
               ? fit_size(capacity->site, module, task, 0)
               : fit_module(capacity->site, module, task, 0);
}

/* The best that a module offers now. */
static struct offer find_room(const struct capacity *capacity, const struct module *module,
                              const struct task *task, int share, double now)
{
    const struct resources *resources = &task->family->stage->resources;
    const GPtrArray *rooms = capacity_stock(capacity, module)->rooms;
    struct offer best = {0};
    int most = useful_cores(task, MIN(share, module->cores), module->memory);
    int gpus =
        resources->gpus_optional && task->family->stage->command ? MIN(module->gpus, 1) : resources->gpus;
    for (guint i = 0; i < rooms->len; i++) {
        struct room *room = rooms->pdata[i];
        if (room->cores < least_cores(task) || __builtin_popcountll(room->gpus) < resources->gpus ||
            room->isolated || (task->suspicions >= TASK_SUSPECT && room->users))
            continue;
        int cores = useful_cores(task, MIN(most, room->cores), room->memory);
        uint64_t chosen = lowest_bits(room->gpus, gpus);
        if (fit_memory(task, cores) > room->memory ||
            (cores <= best.hold.cores && (best.hold.gpus || !chosen)))
            continue;
        double seconds = cost_seconds(task, module, cores, chosen);
        if (!fit_time(&room->node, task, seconds, now))
            continue;
        best = (struct offer){{room, cores, fit_memory(task, cores), chosen, .ranks = 1}, seconds};
        if (task->estimate && !resources->memory) {
            int64_t fair = (int64_t)(CACHE_SHARE * (double)room->memory * cores / room->cores);
            best.hold.memory = CLAMP(fair, best.hold.memory, best.hold.memory + task->estimate->cache);
        }
        if (cores == most && (chosen || !gpus))
            break;
    }
    return best;
}

static bool is_better(const struct offer *one, const struct offer *other)
{
    if (!one->hold.cores || !other->hold.cores)
        return one->hold.cores;
    if (!one->hold.gpus != !other->hold.gpus)
        return one->hold.gpus;
    if (one->seconds < WORTHWHILE * other->seconds || other->seconds < WORTHWHILE * one->seconds)
        return one->seconds < other->seconds;
    return module_is_plainer(one->hold.room->node.module, other->hold.room->node.module);
}

/* Whether all that is ready would finish sooner in the room that a running task is about to leave. */
static bool is_worth_waiting(const struct capacity *capacity, const struct task *task, int share,
                             double seconds, double now)
{
    for (guint i = 0; task->estimate && i < capacity->reservations->len; i++) {
        const struct reservation *other = capacity->reservations->pdata[i];
        if (!other || !may_use(capacity, other->module, task))
            continue;
        const struct hold *hold = other->holds;
        int cores = useful_cores(task, MIN(share, hold->room->cores + hold->cores),
                                 hold->room->memory + hold->memory);
        /* A task that is late is expected to take as long again. */
        double wait = fabs(other->start + other->seconds - now);
        if (wait + cost_seconds(task, other->module, cores, false) * task->family->ready.length <
            WORTHWHILE * seconds)
            return true;
    }
    return false;
}

static struct offer best_offer(const struct capacity *capacity, const struct task *task, uint32_t rivals,
                               double now)
{
    const struct site *site = capacity->site;
    const struct module *end = site->modules + site->module_count;
    int64_t cores = 0;
    for (const struct module *module = site->modules; module < end; module++)
        cores += may_use(capacity, module, task) ? capacity_stock(capacity, module)->cores : 0;
    int share = (int)CLAMP(cores / rivals, 1, INT_MAX);
    struct offer best = {0};
    for (const struct module *module = site->modules; module < end; module++) {
        if (!capacity_stock(capacity, module)->free_cores || !may_use(capacity, module, task))
            continue;
        struct offer offer = find_room(capacity, module, task, share, now);
        if (is_better(&offer, &best))
            best = offer;
    }
    return best.hold.cores && !is_worth_waiting(capacity, task, share, best.seconds, now) ? best
                                                                                          : (struct offer){0};
}

struct reservation *placement_reserve(struct capacity *capacity, const struct task *task, uint32_t rivals,
                                      double now)
{
    struct reservation *reservation;
    if (task->family->stage->parts) {
        g_autoptr(GArray) holds = gang_find_room(capacity, task, now);
        if (!holds)
            return NULL;
        reservation = capacity_reserve(capacity, &g_array_index(holds, struct hold, 0), holds->len);
        reservation->seconds = cost_seconds(task, reservation->module, 1, false);
    } else {
        struct offer offer = best_offer(capacity, task, rivals, now);
        if (!offer.hold.cores)
            return NULL;
        reservation = capacity_reserve(capacity, &offer.hold, 1);
        reservation->seconds = offer.seconds;
    }
    reservation->holds->room->isolated = task->suspicions >= TASK_SUSPECT && !task->family->stage->parts;
    reservation->start = now;
    reservation->family = task->family;
    return reservation;
}

bool placement_could_use(const struct capacity *capacity, const struct allocation *allocation,
                         const struct task *task, double now)
{
    scoped(capacity) *empty = capacity_of_allocation(capacity, allocation);
    return placement_reserve(empty, task, 1, now);
}

bool placement_check(const struct site *site, const struct task *task, GError **error)
{
    const struct stage *stage = task->family->stage;
    for (size_t part = 0; part < MAX(stage->part_count, 1); part++) {
        if (fit_count_modules(site, task, part) > 0)
            continue;
        g_autofree char *shortages = fit_describe_shortages(site, task, part),
                        *subject = stage->part_count > 1 ? g_strdup_printf("its part %zu", part + 1)
                                                         : g_strdup("it");
        const struct entries *named = stage->parts ? &stage->parts[part].modules : &stage->modules;
        return error_invalid(error, "%s fits on no module%s: %s", subject,
                             site->path && named->count ? " that it may use" : "", shortages);
    }
    scoped(capacity) *whole = stage->part_count > 1 ? capacity_of_site(site) : NULL;
    return !whole || placement_reserve(whole, task, 1, 0) ||
           error_invalid(error, "its parts fit one by one, but together they need more than the site has");
}

char *placement_explain(const struct site *site, const struct task *task,
                        const struct reservation *reservation)
{
    g_autofree char *shortages = fit_describe_shortages(site, task, 0);
    const char *name = reservation->module->name;
    if (site->module_count == 1)
        return g_strdup(site->path ? "This is the only module." : "This machine is the only module.");
    if (task->family->stage->part_count > 1)
        return g_strdup("Its parts start together, each on a module that it may use.");
    if (fit_count_modules(site, task, 0) == 1)
        return *shortages ? g_strdup_printf("Only %s can hold it: %s.", name, shortages)
                          : g_strdup_printf("The workflow asks for %s.", name);
    GString *text = g_string_new(NULL);
    int cores = reservation->holds->cores;
    if (task->estimate)
        g_string_printf(text, "Of the modules with room then, %s should finish it first, on %d core%s", name,
                        cores, cores == 1 ? "" : "s");
    else if (reservation->holds->gpus)
        g_string_printf(text, "Its time is unknown, and %s has a free GPU then", name);
    else
        g_string_printf(text, "Its time is unknown, and %s is the plainest module with room then", name);
    g_string_append_printf(text, "%s%s.", *shortages ? "; " : "", shortages);
    return g_string_free(text, FALSE);
}
