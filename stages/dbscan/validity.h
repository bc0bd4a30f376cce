/* How good a clustering is without known classes: the DBCV index of Moulavi, Jaskowiak, Campello, Zimek and
 * Sander (2014), on a sample. */
#pragma once

#include "stages/dbscan/dbscan.h"

#define VALIDITY_MAX_ROWS 1000000
#define VALIDITY_BYTES_A_ROW(columns) (16 * (columns) + 96)

struct validity_sample {
    int64_t count, columns;
    int64_t *rows;
    double *values;
};

/* Copies up to `size` valid rows: one from each of as many equal stretches, and the same ones every time.
 * False if memory runs out; it is to be cleared in any case. */
bool validity_draw(struct validity_sample *sample, const struct cloud *cloud, int64_t size);
void validity_clear(struct validity_sample *sample);

/* Takes the whole cloud's labels. A cluster with one row in the sample counts as noise, and the index is NAN
 * unless two others are left. False if memory runs out. */
bool validity_index(const struct validity_sample *sample, const int32_t *labels, double *index);
