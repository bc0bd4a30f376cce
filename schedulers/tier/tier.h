/* One user's part of the site's `fast_store`: a private folder of entries, within a size. Every process on
 * every host that sees it follows the same locks, so it needs no keeper. */
#pragma once

#include "workflows/model/digest.h"
#include "workflows/model/scoped.h"

/* A task's wrapper leaves this file in the attempt's folder if the tier may have changed how the task ended.
 */
#define TIER_SPOILED_FILE ".msaflow-spoiled"

/* Names the user's folder for a task that has something there. */
#define TIER_VARIABLE "MSAFLOW_FAST_STORE"

struct tier {
    char *folder;
    int64_t size;
    int locks; /* one file, with a byte for each lock */
};

enum tier_lock {
    TIER_READING, /* shared by the tasks that use an entry, and keeps it from being evicted */
    TIER_FILLING, /* exclusive while an entry changes */
};

/* Makes the folder if need be. Refuses one that another user could read, fill or replace. */
struct tier *tier_open(const char *path, int64_t size, GError **error);
void tier_close(struct tier *tier);
SCOPED_DEFINE(tier, tier_close)

/* The folder of the entry with this key and this many bytes. The caller frees it. */
char *tier_entry(const struct tier *tier, struct digest key, int64_t bytes);

/* Waits for the lock. The type is F_RDLCK, F_WRLCK or F_UNLCK. */
bool tier_lock(const struct tier *tier, const char *entry, enum tier_lock lock, short type);

/* Makes the entry's empty folder, after evicting the least recently used entries that nobody reads. The
 * caller's own entries must be among `kept`. False without an error if there is no room. */
bool tier_reserve(const struct tier *tier, const char *entry, const GPtrArray *kept, GError **error);
