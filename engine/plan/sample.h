/* The members that `search: {random: N}` picks. */
#pragma once

#include "workflows/language/sweep.h"

/* Fills columns[i], which is empty, for each axis whose values go in step in the sample: the searched ones,
 * or all of a list of maps. Both arrays are indexed by axis. The picks are distinct and in sweep order, the
 * same on every machine, and those of a smaller N are among those of a larger one. */
void sample_fill(const struct stage *stage, struct choices *const *choices, GPtrArray *const *columns);
