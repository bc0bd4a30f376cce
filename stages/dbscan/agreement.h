/* How well a clustering agrees with known classes. */
#pragma once

#include "stages/compute/device.h"

/* The adjusted Rand index over the rows whose class is not `unknown`, with noise as one more cluster. It is
 * NAN if there is no such row. False if memory runs out. */
bool agreement_rand_index(const int32_t *labels, const int32_t *classes, int32_t unknown, int64_t rows,
                          double *index);
