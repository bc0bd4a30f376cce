/* The Gaussian kernel's values from a table of the distances between all samples. */
#pragma once

#include "stages/svm/kernel.h"

/* Of the rows in the table. */
const struct places *distances_places(const struct svm_distances *distances);

/* As kernel_block(). */
void distances_to_kernel(const struct kernel *kernel, const struct points *a, const struct points *b,
                         kernel_values block);
