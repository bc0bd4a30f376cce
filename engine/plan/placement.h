/* Which module a task goes to. Tasks are bound late: each is placed when there is room, on the module that
 * can hold it and where it should finish first. A forecast asks the same code, on a clock of its own. */
#pragma once

#include "engine/plan/graph.h"
#include "workflows/model/site.h"

/* A part of one node. Short tasks of one stage may queue in it. */
struct reservation {
    const struct module *module;
    int node, cores;
    int64_t memory;
    uint64_t gpus; /* a bit for each */
    double start;
    double seconds; /* expected; NAN if unknown */
    int64_t slot;   /* no two reservations have the same one at a time */
    struct family *family;
    GQueue tasks; /* sent to it, and not yet ended */
    bool slow;    /* the first of them has proved too long to queue behind */
};

struct capacity;

struct capacity *capacity_new(const struct site *site);
void capacity_free(struct capacity *capacity);

/* NULL if the task has to wait. `rivals` counts the tasks that should share the site evenly, this one too. */
struct reservation *capacity_place(struct capacity *capacity, const struct task *task, uint32_t rivals,
                                   double now);
void capacity_release(struct capacity *capacity, struct reservation *reservation);

/* Holds what is free of the room that an adopted attempt was given, until all such room is vacated. */
void capacity_occupy(struct capacity *capacity, const char *module, struct reservation room);
void capacity_vacate(struct capacity *capacity);

/* By slot; NULL where one is free. */
const GPtrArray *capacity_reservations(const struct capacity *capacity);

/* Releases all on that worker's nodes, and places nothing more there. False if it was lost before. */
bool capacity_lose_worker(struct capacity *capacity, size_t worker);
bool capacity_is_lost(const struct capacity *capacity, size_t worker);

/* The bytes that the task cannot do without on that many cores; 0 if unknown. */
int64_t placement_memory(const struct task *task, int cores);

/* False, with the reason, if no module that the task may use could ever hold it. */
bool placement_check(const struct site *site, const struct task *task, GError **error);

/* Why it went there, in a sentence. */
char *placement_explain(const struct site *site, const struct task *task,
                        const struct reservation *reservation);
