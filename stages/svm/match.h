/* Matches a dataset's columns and true classes to a model's. */
#pragma once

#include "stages/data/dataset.h"
#include "stages/svm/classifier.h"
#include "stages/svm/score.h"

/* For each of the model's columns, the dataset's column, or -1 where sparse data leaves it at zero. The
 * caller frees the list. A message lacks the file's name. */
int64_t *match_columns(const struct classifier *model, const struct dataset_header *data, GError **error);

/* Counts predictions against a dataset's labels. A true class that the model lacks is always wrong. */
struct truth;

struct truth *truth_new(const struct classifier *model, const struct dataset_header *data, GError **error);
void truth_add(struct truth *truth, int32_t label, int32_t predicted_class);
struct score truth_score(const struct truth *truth);
void truth_free(struct truth *truth);
SCOPED_DEFINE(truth, truth_free)
