/* The latest outputs under readable names: WORKDIR/results/WORKFLOW/STAGE/. */
#pragma once

#include "engine/plan/graph.h"

/* Makes the stage's folder show this run's results, and no others. Files that a user put there are kept. */
bool publish_family(const struct graph *graph, const struct family *family, GError **error);
