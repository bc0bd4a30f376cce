/* The machine that a workflow runs on: its modules, and the scheduler that reaches them. */
#pragma once

#include "workflows/model/error.h"
#include "workflows/model/scoped.h"

#include <stdint.h>

#define SITE_MAX_GPUS 64 /* on one node */

struct module {
    const char *name;
    int nodes;
    int cores, gpus; /* of one node */
    int64_t memory;  /* likewise */
    double seconds;  /* the longest job, or 0 */
    const char *setup;
    /* One worker on each host serves its share of the nodes. A NULL host is this machine. */
    const char **hosts;
    size_t host_count;
    size_t first_worker; /* workers are numbered across the site */
};

struct site {
    const char *path; /* absolute; NULL for this machine, which stands in for any module */
    const char *scheduler;
    struct module *modules;
    size_t module_count, worker_count;
    GPtrArray *arena;
};

struct site *site_this_machine(void);
void site_free(struct site *site);
SCOPED_DEFINE(site, site_free)

/* One node with the cores, memory and GPUs that this process may use. */
struct module module_this_machine(void);

/* Whether the module serves a stage that asks for this name. */
bool site_module_is(const struct site *site, const struct module *module, const char *name);

size_t module_worker(const struct module *module, int node);
const struct module *site_worker_module(const struct site *site, size_t worker);
