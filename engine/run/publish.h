/* The latest outputs under readable names: WORKDIR/results/WORKFLOW/STAGE/. */
#pragma once

#include "engine/plan/graph.h"

/* Makes the folders of the complete stages, or of all, show this run's results and no others. Each stage is
 * published once. Files that a user put there are kept. */
bool publish_graph(struct graph *graph, bool all, GError **error);
