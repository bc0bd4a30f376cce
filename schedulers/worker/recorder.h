/* The worker's second thread. It seals and journals what has ended, while the first starts further tasks. */
#pragma once

#include "schedulers/worker/process.h"

struct recorder;

struct recorder *recorder_start(const char *workdir, int journal);

/* Takes over an ended process. One that is not urgent may wait a little for others to share its sync. */
void recorder_add(struct recorder *recorder, struct process *process, bool urgent);

/* Readable when there is something to take. */
int recorder_descriptor(const struct recorder *recorder);

/* Appends the messages for the engine that are ready. */
void recorder_take(struct recorder *recorder, GString *lines);

/* Returns when everything is recorded. */
void recorder_finish(struct recorder *recorder);
