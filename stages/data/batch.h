/* Some rows of a dataset, on their way into another file. */
#pragma once

#include "stages/data/dataset.h"

struct batch {
    int64_t first, count;
    int64_t capacity, columns;
    double *values;
    int64_t *source_rows;
    int32_t *labels;
};

struct batch *batch_new(const struct dataset_header *header);
void batch_free(struct batch *batch);
SCOPED_DEFINE(batch, batch_free)

/* Takes as many rows from `first` on as it holds, with the values and labels that the dataset has. */
bool batch_read(struct batch *batch, struct dataset *dataset, int64_t first, GError **error);

/* Whether all of the row's values are finite. */
bool batch_is_valid(const struct batch *batch, int64_t i);

/* Adds row i of another batch. */
void batch_add(struct batch *batch, const struct batch *from, int64_t i);

/* Writes its rows from row `first` on, and is then empty and at the row after them. */
bool batch_write(struct batch *batch, struct writer *writer, bool labels, bool source_rows, GError **error);
