/* A small workflow of our own, run on a site to find something out about it. It has a folder of its own
 * inside the work folder, which every node sees, and leaves nothing behind. */
#pragma once

#include "engine/cli/summary.h"

struct trial {
    char *folder;
    char *made;             /* the work folder, if it is there for the trial alone */
    bool late, interrupted; /* the last run was stopped: at its time limit, or by the user */
};

struct trial *trial_new(const char *workdir, GError **error);
void trial_free(struct trial *trial);
SCOPED_DEFINE(trial, trial_free)

/* Runs the stages, which are written as in a workflow, for at most so long. `site` is as for --site. Gives an
 * object with each stage's first task, as `results` shows it, its `log` and its prior as `work`. A task that
 * never ended has the run's own `message`, if there is one. */
json_t *trial_run(struct trial *trial, const char *site, json_t *stages, double seconds, GError **error);

/* A value under `with` that stands for exactly this text. */
json_t *trial_literal(const char *text);
