/* What the stage program hands to a stage's runner, which joins the stage's algorithm to datasets. */
#pragma once

#include "stages/compute/device.h"
#include "stages/data/dataset.h"
#include "workflows/model/declaration.h"

struct job {
    struct settings settings;
    struct source inputs[DECLARATION_PORTS]; /* by input port; an absent one has no path */
    const struct device *device;
    int64_t memory;  /* bytes that the task may use in all, at least what its estimate called necessary */
    json_t *metrics; /* an object, for the runner to fill */
};

/* A runner writes its outputs into the current folder, under the file names that it declares, and uses
 * OpenMP's number of threads. What it prints goes to the task's log. */
#define STAGE(name) bool name##_run(const struct job *job, GError **error);
#include "stages/stages.def"
#undef STAGE
