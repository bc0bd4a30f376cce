/* A stage's members, grouped by some of their swept values. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define PARTITION_NONE UINT32_MAX

/* Groups are numbered by their first member, and keep their members in sweep order. */
struct partition {
    uint32_t count;
    uint32_t *group_of; /* for each member */
    uint32_t *starts;   /* group g is members[starts[g]] up to members[starts[g + 1]] */
    uint32_t *members;
    size_t column_count;
    GHashTable *groups;
    GStringChunk *keys;
    GString *key;
};

/* `values` are rows x width. */
struct partition *partition_new(const char *const *values, uint32_t rows, size_t width, const size_t *columns,
                                size_t column_count);
void partition_free(struct partition *partition);

/* The group with the values that another row has in its own columns, or PARTITION_NONE. */
uint32_t partition_find(const struct partition *partition, const char *const *row, const size_t *columns);
