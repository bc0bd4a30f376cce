/* The values of one swept name. */
#pragma once

#include "workflows/model/workflow.h"

/* `texts` are the axis's items, with their references replaced. Returns the values, as an array that owns
 * them. Files come as absolute paths. No character of `literal` counts as a wildcard, where a pattern starts
 * with that folder. */
GPtrArray *sweep_values(const struct axis *axis, const char *const *texts, const char *literal,
                        GError **error);
