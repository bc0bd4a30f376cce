/* Carries a command's checkpoint from one round of `halving` to the next, as an output and an input. Each
 * round works on a copy, so a stored checkpoint is always the one that its round left. */
#pragma once

#include "schedulers/worker/process.h"

/* For a process that holds its checkpoint folder: has its command first fill that folder, if it should. */
void handover_receive(struct process *process, const char *workdir);

/* For a process that has ended and is about to be sealed: moves the folder among its outputs, if it should.
 */
void handover_leave(struct process *process, const char *workdir);
