/* Turns a task into the process that a worker starts. */
#pragma once

#include "engine/run/engine.h"

/* For the task that the engine's binding holds, made for a launch. `folder` is the attempt's. */
struct launch *launch_make(struct engine *engine, const struct task *task,
                           const struct reservation *reservation, const char *folder, GError **error);
