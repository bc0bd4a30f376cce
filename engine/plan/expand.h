/* Works out the members of a stage. */
#pragma once

#include "engine/plan/graph.h"
#include "workflows/language/sweep.h"

/* Populates the family: for each inherited member, every combination of its own values or a sample of them,
 * the last name changing fastest. Leaves room for the later rounds of a search. */
bool expand_family(struct graph *graph, struct family *family, GError **error);

/* The values of one of its own axes, for a member with these inherited ones. */
struct choices *expand_axis(struct graph *graph, struct family *family, const struct axis *axis,
                            const char *const *inherited, GError **error);
