/* What the catalog says of how a file was made, as JSON. */
#pragma once

#include "engine/cli/output.h"
#include "engine/cli/workspace.h"

/* The file is known by its place, or else by its content. `tasks` has its maker first, and `inputs` the files
 * that no task made. */
json_t *ancestry_trace(const struct workspace *workspace, const char *path, GError **error);
