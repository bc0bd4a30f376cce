/* The Gaussian kernel's values from a table of the distances between all samples. */
#pragma once

#include "stages/svm/kernel.h"

/* The row must be one of the samples. */
int32_t distances_place(const struct svm_distances *distances, const double *row);

/* As kernel_block(). */
void distances_to_kernel(const struct kernel *kernel, const struct points *a, const struct points *b,
                         kernel_values block);
