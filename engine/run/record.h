/* Tells the catalog of the run's stages and tasks. Reuse never rests on these rows, only on attempts. */
#pragma once

#include "engine/run/engine.h"

/* Writes what has changed. Within a transaction. */
void record_changes(struct engine *engine);

bool record_has_changes(const struct engine *engine);
