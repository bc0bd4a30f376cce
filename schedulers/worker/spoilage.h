/* The worker's part of the fast store, which is otherwise the task's own business: see schedulers/tier. */
#pragma once

#include "schedulers/worker/process.h"

/* For a process that has ended and is about to be sealed: makes its attempts stale if the tier let them down.
 */
void spoilage_check(struct process *process, const char *workdir);
