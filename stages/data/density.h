/* Estimates how many neighbours a row has, at all scales, from the distances within a sample of rows. */
#pragma once

#include "workflows/model/profile.h"

/* How many rows to sample, so that the estimate takes a millisecond or two. */
int64_t density_sample_size(int64_t rows, int64_t columns);

/* Sets the profile's scales, for a dataset of `rows` valid rows. The sample is count x columns. */
void density_estimate(const double *sample, int64_t count, int64_t columns, int64_t rows,
                      struct profile *profile);
