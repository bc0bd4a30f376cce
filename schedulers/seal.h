/* Turns what a successful process left in its folder into a result that can be trusted. */
#pragma once

#include "workflows/model/attempt.h"

/* Checks the inputs of those attempts that are still marked as running; reads their metrics; makes their
 * outputs read-only, hashes them and syncs them. Each is then done, or says why not. */
void seal_attempts(const char *workdir, struct attempt *const *attempts, size_t count);
