/* Chooses the members of a sweep that one process works on together, since they can share work. */
#pragma once

#include "engine/plan/binding.h"

#define COMPANY_MAX_TASKS 256

struct company {
    struct task *tasks[COMPANY_MAX_TASKS];
    double shares[COMPANY_MAX_TASKS]; /* of the launch's time; they add up to 1 */
    size_t count;
    struct task whole; /* stands for the launch in placement */
    struct estimate estimate;
};

/* Notes which members a task of a built-in stage could share work with, from its binding. */
void company_describe(struct task *task, const struct binding *binding);

void company_of_one(struct company *company, struct task *task);

/* The task with others that are ready: about its part if that many launches can run at once, but enough to
 * make sharing pay. It has no more than `most` members. */
void company_gather(struct company *company, struct task *task, int64_t launches, size_t most);
