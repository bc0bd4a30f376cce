/* Kernel values on a GPU. A call scales its points afresh from the rows there, so it leaves nothing behind
 * and serves any fold and gamma. Threads take turns, and do their serial work meanwhile. False if the device
 * has failed. */
#pragma once

#include "stages/svm/kernel.h"

/* Of the rows that stay on the device. */
const struct places *gpu_places(const struct svm_gpu *gpu);

/* values[i x b->count + j] = the kernel of a's point i and b's point j. */
bool gpu_block(const struct kernel *kernel, const struct points *a, const struct points *b, float *values);

/* Adds weights[i] x that kernel value to sums[j]. */
bool gpu_accumulate(const struct kernel *kernel, const struct points *a, const double *weights,
                    const struct points *b, double *sums);

/* As svm_predict(). The vectors are the model's. */
bool gpu_classify(const struct kernel *kernel, const struct svm_model *model, const struct points *vectors,
                  const struct points *points, int32_t *category);
