/* The simulated scheduler: a run in which tasks only take their time, on a forecast's clock. */
#pragma once

#include "engine/run/loop.h"

#define SIMULATION_SUFFIX " (simulated)"

/* Records it like a run, under another workflow's name and with no results that could be reused. */
bool simulation_run(const struct project *project, const struct watcher *watcher, GError **error);
