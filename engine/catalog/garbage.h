/* Finds and removes what no kept run needs. */
#pragma once

#include "engine/catalog/runs.h"

struct garbage_item {
    char *path;  /* relative to the work folder */
    int64_t run; /* whose folder it is in, or 0 */
    int64_t bytes;
};

struct garbage {
    GPtrArray *runs;   /* those that go; borrowed */
    GArray *items;     /* struct garbage_item */
    GArray *forgotten; /* the rows of the attempts that go */
};

/* A run whose engine, workers or jobs are still there, or 0. Such a run may reuse any result at any moment,
 * so nothing is garbage. Within a writing transaction, no run can start after this. */
int64_t garbage_find_live_run(struct catalog *catalog);

/* `kept` and `removed` are all the runs. */
struct garbage *garbage_find(struct catalog *catalog, const GPtrArray *kept, GPtrArray *removed);
void garbage_free(struct garbage *garbage);
SCOPED_DEFINE(garbage, garbage_free)

/* Within a transaction. The files go first, so that this works on a full disk. */
bool garbage_remove(struct catalog *catalog, const struct garbage *garbage, GError **error);
