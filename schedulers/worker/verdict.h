/* Finds out what an ended process's status does not tell. */
#pragma once

#include "schedulers/worker/process.h"

/* Whether the kernel has killed a process for want of memory since the last call. */
bool verdict_memory_ran_out(void);

/* Gives each member of a shared launch its own outcome and time, and notes the checkpoint of an attempt that
 * its job's time was too short for. It reads files, so it is for the recorder. */
void verdict_complete(struct process *process, const char *workdir);
