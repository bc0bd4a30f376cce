/* How long a task should take on a module. */
#pragma once

#include "engine/plan/graph.h"
#include "workflows/model/site.h"

/* NAN if unknown. */
double cost_seconds(const struct task *task, const struct module *module, int cores, bool gpu);

/* Whether a part of a task is better off on one module than on the other. */
bool cost_prefers(const struct site *site, const struct task *task, size_t part, const struct module *one,
                  const struct module *other);
