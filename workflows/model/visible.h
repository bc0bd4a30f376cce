/* On a file system that lags, the record of a file can arrive before the file. These wait until the files
 * have their recorded sizes, but no longer than a host keeps what it has cached. */
#pragma once

#include "workflows/model/attempt.h"

/* Counts from the attempt's end. */
void visible_await_outputs(const char *workdir, const struct attempt *attempt);

/* Of those in the work folder. */
void visible_await_inputs(const char *workdir, const struct attempt *attempt);

/* For outputs that other hosts have just written, and whose sizes are not known. */
void visible_await_unsealed(const char *workdir, const struct attempt *attempt);
