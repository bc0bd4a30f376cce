/* A table on its way from text to HDF5. Its size, number type and classes are known only at the end, so the
 * rows wait in a nameless file beside the output. */
#pragma once

#include "stages/data/dataset.h"
#include "stages/data/file.h"

#include <stdio.h>

#define TABLE_COLUMNS_LIMIT 1000000

struct table {
    const struct file *file;
    int64_t limit; /* how many of the file's bytes to read */
    struct dataset_header header;
    int64_t unused_columns; /* 1 leaves out the first value of each row */
    /* The rest is table.c's own. */
    const char *output;
    FILE *spool;
    char *spool_buffer;
    GPtrArray *spellings;              /* of the labels */
    GHashTable *by_label, *by_essence; /* to a place in `spellings`, plus one */
    double least, greatest;
    bool fractions;
};

/* Reads a text file. Without an output it reads only the file's head, and keeps no rows. */
struct table *table_read(const struct file *file, const char *label, const char *output, GError **error);
bool table_write(struct table *table, GError **error);
void table_free(struct table *table);
SCOPED_DEFINE(table, table_free)

/* For the readers. A row may be shorter than others, and then ends in zeros. Its label may be NULL. */
bool table_add_row(struct table *table, int64_t line, const double *values, int64_t count, const char *label,
                   GError **error);

/* Like error_fail(), with "PATH:LINE: " before the message. */
#define table_fail(table, line, error, ...) (table_set_error(table, line, error, __VA_ARGS__), error_false())
G_GNUC_PRINTF(4, 5)
void table_set_error(const struct table *table, int64_t line, GError **error, const char *format, ...);

bool csv_read(struct table *table, const char *label, GError **error);
bool libsvm_read(struct table *table, GError **error);
