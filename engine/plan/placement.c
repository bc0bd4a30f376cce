/* Places tasks on the nodes' free cores, memory and GPUs, and explains it. */
#include "engine/plan/placement.h"

#include "workflows/model/units.h"

#include <math.h>

/* A thread with less work than this is not worth starting. */
#define LEAST_THREAD_SECONDS 0.005
/* A module must promise to be this much quicker to be taken over a plainer one, or to be waited for. */
#define WORTHWHILE 0.95
/* A cache leaves the rest of its share of memory to the system. */
#define CACHE_SHARE 0.75

struct room {
    int cores;
    int64_t memory;
    uint64_t gpus;
};

struct capacity {
    const struct site *site;
    struct room **rooms; /* what is free, by module and node */
    int64_t *free_cores; /* by module */
    GPtrArray *reservations;
    GArray *free_slots;
    bool *lost;       /* by worker */
    GArray *occupied; /* reservations without slots */
};

enum shortage {
    SHORT_OF_NOTHING,
    SHORT_OF_MEMORY,
    SHORT_OF_GPUS,
    SHORT_OF_CORES,
    SHORT_OF_TIME,
    NOT_ALLOWED
};

struct capacity *capacity_new(const struct site *site)
{
    struct capacity *capacity = g_new(struct capacity, 1);
    *capacity = (struct capacity){site,
                                  g_new(struct room *, site->module_count),
                                  g_new(int64_t, site->module_count),
                                  g_ptr_array_new(),
                                  g_array_new(FALSE, FALSE, sizeof(int64_t)),
                                  g_new0(bool, site->worker_count),
                                  g_array_new(FALSE, FALSE, sizeof(struct reservation))};
    for (size_t i = 0; i < site->module_count; i++) {
        const struct module *module = &site->modules[i];
        capacity->rooms[i] = g_new(struct room, (size_t)module->nodes);
        capacity->free_cores[i] = (int64_t)module->nodes * module->cores;
        uint64_t gpus = module->gpus ? UINT64_MAX >> (SITE_MAX_GPUS - module->gpus) : 0;
        for (int node = 0; node < module->nodes; node++)
            capacity->rooms[i][node] = (struct room){module->cores, module->memory, gpus};
    }
    return capacity;
}

void capacity_free(struct capacity *capacity)
{
    for (guint i = 0; i < capacity->reservations->len; i++)
        if (capacity->reservations->pdata[i])
            capacity_release(capacity, capacity->reservations->pdata[i]);
    for (size_t i = 0; i < capacity->site->module_count; i++)
        g_free(capacity->rooms[i]);
    g_free(capacity->rooms);
    g_free(capacity->free_cores);
    g_free(capacity->lost);
    g_ptr_array_unref(capacity->reservations);
    g_array_unref(capacity->free_slots);
    g_array_unref(capacity->occupied);
    g_free(capacity);
}

const GPtrArray *capacity_reservations(const struct capacity *capacity)
{
    return capacity->reservations;
}

bool capacity_lose_worker(struct capacity *capacity, size_t worker)
{
    for (guint i = 0; i < capacity->reservations->len; i++) {
        struct reservation *reservation = capacity->reservations->pdata[i];
        if (reservation && module_worker(reservation->module, reservation->node) == worker)
            capacity_release(capacity, reservation);
    }
    bool known = capacity->lost[worker];
    capacity->lost[worker] = true;
    return !known;
}

bool capacity_is_lost(const struct capacity *capacity, size_t worker)
{
    return capacity->lost[worker];
}

static int least_cores(const struct task *task)
{
    return MAX(task->family->stage->resources.cores, 1);
}

int64_t placement_memory(const struct task *task, int cores)
{
    const struct estimate *estimate = task->estimate;
    return MAX(task->family->stage->resources.memory,
               estimate ? estimate->memory + cores * estimate->memory_per_core : 0);
}

static double seconds_on(const struct task *task, int cores)
{
    return task->estimate ? task->estimate->serial + task->estimate->parallel / cores : (double)NAN;
}

static enum shortage shortage_of(const struct site *site, const struct module *module,
                                 const struct task *task)
{
    const struct stage *stage = task->family->stage;
    bool allowed = stage->modules.count == 0;
    for (size_t i = 0; i < stage->modules.count; i++)
        allowed |= site_module_is(site, module, stage->modules.items[i].name);
    if (!allowed)
        return NOT_ALLOWED;
    if (placement_memory(task, least_cores(task)) > module->memory)
        return SHORT_OF_MEMORY;
    if (stage->resources.gpus > module->gpus)
        return SHORT_OF_GPUS;
    if (stage->resources.cores > module->cores)
        return SHORT_OF_CORES;
    return module->seconds > 0 && stage->resources.seconds > module->seconds ? SHORT_OF_TIME
                                                                             : SHORT_OF_NOTHING;
}

/* The most cores that it can use, where the workflow has not said. */
static int useful_cores(const struct task *task, int most, int64_t memory)
{
    if (task->family->stage->resources.cores || !task->estimate)
        return least_cores(task);
    int cores = (int)fmin(most, fmax(task->estimate->parallel / LEAST_THREAD_SECONDS, 1));
    while (cores > 1 && placement_memory(task, cores) > memory)
        cores--;
    return cores;
}

static uint64_t lowest_bits(uint64_t bits, int count)
{
    uint64_t rest = bits;
    while (count-- > 0)
        rest &= rest - 1;
    return bits ^ rest;
}

/* The best that a module offers now. No cores mean nothing. */
static struct reservation find_room(const struct capacity *capacity, size_t index, const struct task *task,
                                    int share)
{
    const struct module *module = &capacity->site->modules[index];
    const struct resources *resources = &task->family->stage->resources;
    struct reservation best = {.module = module};
    int most = useful_cores(task, MIN(share, module->cores), module->memory);
    int gpus =
        resources->gpus_optional && task->family->stage->command ? MIN(module->gpus, 1) : resources->gpus;
    for (int node = 0; capacity->free_cores[index] && node < module->nodes; node++) {
        const struct room *room = &capacity->rooms[index][node];
        if (capacity->lost[module_worker(module, node)] || room->cores < least_cores(task) ||
            __builtin_popcountll(room->gpus) < resources->gpus)
            continue;
        int cores = useful_cores(task, MIN(most, room->cores), room->memory);
        uint64_t chosen = lowest_bits(room->gpus, gpus);
        if (placement_memory(task, cores) > room->memory || (cores <= best.cores && (best.gpus || !chosen)))
            continue;
        best = (struct reservation){
            module, node, cores, placement_memory(task, cores), chosen, .seconds = seconds_on(task, cores)};
        if (task->estimate && !resources->memory) {
            int64_t fair = (int64_t)(CACHE_SHARE * (double)room->memory * cores / room->cores);
            best.memory = CLAMP(fair, best.memory, best.memory + task->estimate->cache);
        }
        if (cores == most && (chosen || !gpus))
            break;
    }
    return best;
}

/* Other things being equal, GPUs and large memory are left to the tasks that need them. */
static bool is_plainer(const struct module *one, const struct module *other)
{
    return one->gpus != other->gpus ? one->gpus < other->gpus : one->memory < other->memory;
}

static bool is_better(const struct reservation *one, const struct reservation *other)
{
    if (!one->cores || !other->cores)
        return one->cores;
    if (!one->gpus != !other->gpus)
        return one->gpus;
    if (one->seconds < WORTHWHILE * other->seconds || other->seconds < WORTHWHILE * one->seconds)
        return one->seconds < other->seconds;
    return is_plainer(one->module, other->module);
}

/* Whether all that is ready would finish sooner in the room that a running task is about to leave. */
static bool is_worth_waiting(const struct capacity *capacity, const struct task *task, int share,
                             double seconds, double now)
{
    for (guint i = 0; task->estimate && i < capacity->reservations->len; i++) {
        const struct reservation *other = capacity->reservations->pdata[i];
        if (!other || shortage_of(capacity->site, other->module, task) != SHORT_OF_NOTHING)
            continue;
        const struct room *room = &capacity->rooms[other->module - capacity->site->modules][other->node];
        int cores = useful_cores(task, MIN(share, room->cores + other->cores), room->memory + other->memory);
        /* A task that is late is expected to take as long again. */
        double wait = fabs(other->start + other->seconds - now);
        if (wait + seconds_on(task, cores) * task->family->ready.length < WORTHWHILE * seconds)
            return true;
    }
    return false;
}

static void account(struct capacity *capacity, const struct reservation *reservation, int sign)
{
    size_t index = (size_t)(reservation->module - capacity->site->modules);
    struct room *room = &capacity->rooms[index][reservation->node];
    room->cores += sign * reservation->cores;
    room->memory += sign * reservation->memory;
    room->gpus ^= reservation->gpus;
    capacity->free_cores[index] += sign * reservation->cores;
}

struct reservation *capacity_place(struct capacity *capacity, const struct task *task, uint32_t rivals,
                                   double now)
{
    const struct site *site = capacity->site;
    int64_t cores = 0;
    for (const struct module *module = site->modules; module < site->modules + site->module_count; module++)
        cores +=
            shortage_of(site, module, task) == SHORT_OF_NOTHING ? (int64_t)module->nodes * module->cores : 0;
    int share = (int)CLAMP(cores / rivals, 1, INT_MAX);
    struct reservation best = {0};
    for (size_t i = 0; i < site->module_count; i++) {
        if (!capacity->free_cores[i] || shortage_of(site, &site->modules[i], task) != SHORT_OF_NOTHING)
            continue;
        struct reservation offer = find_room(capacity, i, task, share);
        if (is_better(&offer, &best))
            best = offer;
    }
    if (!best.cores || is_worth_waiting(capacity, task, share, best.seconds, now))
        return NULL;

    struct reservation *reservation = g_new(struct reservation, 1);
    *reservation = best;
    reservation->start = now;
    reservation->family = task->family;
    GArray *free_slots = capacity->free_slots;
    reservation->slot =
        free_slots->len ? g_array_index(free_slots, int64_t, --free_slots->len) : capacity->reservations->len;
    if (reservation->slot == capacity->reservations->len)
        g_ptr_array_add(capacity->reservations, NULL);
    capacity->reservations->pdata[reservation->slot] = reservation;
    account(capacity, reservation, -1);
    return reservation;
}

void capacity_release(struct capacity *capacity, struct reservation *reservation)
{
    account(capacity, reservation, 1);
    capacity->reservations->pdata[reservation->slot] = NULL;
    g_array_append_val(capacity->free_slots, reservation->slot);
    g_queue_clear(&reservation->tasks);
    g_free(reservation);
}

void capacity_occupy(struct capacity *capacity, const char *module, struct reservation room)
{
    const struct site *site = capacity->site;
    for (size_t i = 0; i < site->module_count; i++) {
        room.module = &site->modules[i];
        if (!g_str_equal(room.module->name, module) || room.node >= room.module->nodes)
            continue;
        const struct room *left = &capacity->rooms[i][room.node];
        room.cores = MIN(room.cores, left->cores);
        room.memory = MIN(room.memory, left->memory);
        room.gpus &= left->gpus;
        account(capacity, &room, -1);
        g_array_append_val(capacity->occupied, room);
    }
}

void capacity_vacate(struct capacity *capacity)
{
    for (guint i = 0; i < capacity->occupied->len; i++)
        account(capacity, &g_array_index(capacity->occupied, struct reservation, i), 1);
    g_array_set_size(capacity->occupied, 0);
}

/* "it needs 3G of memory, but a node of cm has 1G and one of esb has 2G", for each thing that modules lack.
 */
static char *describe_shortages(const struct site *site, const struct task *task)
{
    const struct resources *resources = &task->family->stage->resources;
    GString *text = g_string_new(NULL);
    for (enum shortage shortage = SHORT_OF_MEMORY; shortage <= SHORT_OF_TIME; shortage++) {
        const char *const things[] = {NULL, "of memory", resources->gpus == 1 ? "GPU" : "GPUs", "cores",
                                      "of time"};
        const struct brief needs[] = {{""},
                                      units_size(placement_memory(task, least_cores(task))),
                                      units_count(resources->gpus),
                                      units_count(resources->cores),
                                      units_time(resources->seconds)};
        bool first = true;
        for (const struct module *module = site->modules; module < site->modules + site->module_count;
             module++) {
            if (shortage_of(site, module, task) != shortage)
                continue;
            const struct brief has[] = {{""},
                                        units_size(module->memory),
                                        units_count(module->gpus),
                                        units_count(module->cores),
                                        units_time(module->seconds)};
            if (first)
                g_string_append_printf(text, "%sit needs %s %s, but ", text->len ? "; " : "",
                                       needs[shortage].text, things[shortage]);
            g_string_append_printf(text, "%s%s%s has %s", first ? "" : " and ",
                                   site->path ? "a node of " : "", site->path ? module->name : "this machine",
                                   has[shortage].text);
            first = false;
        }
    }
    return g_string_free(text, FALSE);
}

static size_t count_able(const struct site *site, const struct task *task)
{
    size_t count = 0;
    for (size_t i = 0; i < site->module_count; i++)
        count += shortage_of(site, &site->modules[i], task) == SHORT_OF_NOTHING;
    return count;
}

bool placement_check(const struct site *site, const struct task *task, GError **error)
{
    if (count_able(site, task) > 0)
        return true;
    g_autofree char *shortages = describe_shortages(site, task);
    return error_invalid(error, "it fits on no module%s: %s",
                         site->path && task->family->stage->modules.count ? " that it may use" : "",
                         shortages);
}

char *placement_explain(const struct site *site, const struct task *task,
                        const struct reservation *reservation)
{
    g_autofree char *shortages = describe_shortages(site, task);
    const char *name = reservation->module->name;
    if (site->module_count == 1)
        return g_strdup(site->path ? "This is the only module." : "This machine is the only module.");
    if (count_able(site, task) == 1)
        return *shortages ? g_strdup_printf("Only %s can hold it: %s.", name, shortages)
                          : g_strdup_printf("The workflow asks for %s.", name);
    GString *text = g_string_new(NULL);
    if (task->estimate)
        g_string_printf(text, "Of the modules with room then, %s should finish it first, on %d core%s", name,
                        reservation->cores, reservation->cores == 1 ? "" : "s");
    else if (reservation->gpus)
        g_string_printf(text, "Its time is unknown, and %s has a free GPU then", name);
    else
        g_string_printf(text, "Its time is unknown, and %s is the plainest module with room then", name);
    g_string_append_printf(text, "%s%s.", *shortages ? "; " : "", shortages);
    return g_string_free(text, FALSE);
}
