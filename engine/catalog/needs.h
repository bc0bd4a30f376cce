/* What some runs need of a work folder: their attempts, the results that they reused, and whatever in the
 * work folder those read or link to, and so on back. */
#pragma once

#include "engine/catalog/runs.h"

enum need { NEED_NOTHING, NEED_PART, NEED_ALL };

struct needs;

struct needs *needs_find(struct catalog *catalog, const GPtrArray *runs);
void needs_free(struct needs *needs);
SCOPED_DEFINE(needs, needs_free)

/* The path is relative to the work folder. */
enum need needs_of(const struct needs *needs, const char *path);
