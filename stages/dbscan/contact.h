/* Whether two crowded cells hold a pair of core points within eps, without trying every pair. */
#pragma once

#include "stages/dbscan/grid.h"

enum contact { CONTACT_APART, CONTACT_TOUCHING, CONTACT_NO_MEMORY };

enum contact contact_find(const struct grid *grid, struct forest forest, struct span a, struct span b);
