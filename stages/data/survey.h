/* One streaming pass over a dataset's values. */
#pragma once

#include "stages/data/dataset.h"

struct survey {
    int64_t invalid;
    double *least, *greatest;       /* of each column, over the valid rows */
    struct profile density;         /* only its scales are set */
    int32_t nearest[PROFILE_PICKS]; /* for the rows that survey_pick() draws; see nearest.h */
};

/* So many different rows, rising. The caller frees the list. */
int64_t *survey_pick(int64_t rows, int64_t picks);

struct survey *survey_take(struct dataset *dataset, GError **error);
void survey_free(struct survey *survey);
SCOPED_DEFINE(survey, survey_free)
