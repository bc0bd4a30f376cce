/* Copies data: a file or a folder, following symbolic links as digests do. */
#pragma once

#include "workflows/model/error.h"

#include <stdint.h>

/* Whether it is only files and folders, of this many bytes at most, and holds no program: those depend on
 * where they lie. */
bool copy_is_possible(const char *from, int64_t bytes);

/* Keeps permissions and times, and syncs. Writes no more than this many bytes. */
bool copy_make(const char *from, const char *to, int64_t bytes, GError **error);
