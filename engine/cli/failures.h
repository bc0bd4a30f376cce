/* Says what failed in a run, and how to go on. */
#pragma once

#include "engine/cli/summary.h"

/* On standard error. `status` is from summary_status(). */
void failures_print(const struct workspace *workspace, const json_t *status, const struct options *options);
