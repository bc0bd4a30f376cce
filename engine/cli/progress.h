/* Shows a run's progress on standard error: a live table in a terminal, and plain lines elsewhere. */
#pragma once

#include "engine/run/loop.h"

struct progress {
    bool terminal;
    int drawn; /* lines of the table that are on the screen */
    int64_t started, reported;
};

struct watcher progress_start(struct progress *progress);

/* Takes the table off the screen. */
void progress_clear(struct progress *progress);
