/* Works out the members of a stage. */
#pragma once

#include "engine/plan/graph.h"

/* Populates the family: for each inherited member, every combination of its own values, the last name
 * changing fastest. */
bool expand_family(struct graph *graph, struct family *family, GError **error);
