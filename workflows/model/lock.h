/* Locks that tell every host whether a process is still there. */
#pragma once

#include "workflows/model/error.h"

/* Whether the folder's file system has locks, and other hosts see them. If not, the error says why. */
bool lock_test(const char *folder, GError **error);

/* A lock lasts until its descriptor is closed or the process ends. Where lock_test() fails it is a claim, and
 * lasts until the latter. Returns the descriptor, opened for appending; or -1, and then sets no error if the
 * reason is that another process holds the lock. */
int lock_take(const char *path, GError **error);
bool lock_is_held(const char *path);
