/* Checkpoints for inference: the classes of a long sequence of rows, saved stretch by stretch. */
#pragma once

#include "stages/svm/svm.h"

struct trail;

/* The checkpoint may be NULL. NULL if memory runs out. */
struct trail *trail_new(struct checkpoint *checkpoint);
void trail_free(struct trail *trail);

/* As svm_predict() for the next rows of the sequence, but it takes what an earlier attempt has saved. */
bool trail_predict(struct trail *trail, const struct svm_predictor *predictor, const double **rows,
                   int64_t count, int32_t *category);
