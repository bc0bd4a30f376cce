/* One streaming pass over a dataset's values. */
#pragma once

#include "stages/data/dataset.h"

struct survey {
    int64_t invalid;
    double *least, *greatest; /* of each column, over the valid rows */
    struct profile density;   /* only its scales are set */
};

struct survey *survey_take(struct dataset *dataset, GError **error);
void survey_free(struct survey *survey);
SCOPED_DEFINE(survey, survey_free)
