/* What `run` and `submit` share. */
#pragma once

#include "engine/catalog/runs.h"
#include "engine/cli/cli.h"

/* `begun` may be NULL; see struct watcher. */
bool run_workflow(const struct options *options, void (*begun)(const struct run *run, const char *workdir),
                  GError **error);
