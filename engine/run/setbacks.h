/* What becomes of a task whose attempt ended through no fault of its own, by the kind of that end. */
#pragma once

#include "engine/run/engine.h"

/* Made on first use. */
struct setbacks *setbacks_of(struct task *task);

/* Each gives the task more of what ran out and is true, or is false if there is no more to give. A task has
 * had at least its cores' share of a node's memory. */
bool setbacks_raise_memory(const struct site *site, struct task *task, const struct module *module,
                           int64_t cores, int64_t used);
bool setbacks_raise_time(const struct site *site, struct task *task, const struct module *module, double ran);

/* Whether the task is to be tried again after an attempt that is not done. */
bool setbacks_forgive(const struct site *site, struct task *task, const struct attempt *attempt);
