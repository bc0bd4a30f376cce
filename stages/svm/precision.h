/* How far single precision carries, on the CPU and on a GPU alike. */
#pragma once

#include "stages/compute/device_kernel.h"

#include <float.h>
#include <math.h>

/* Values are cut off here, so that their products stay finite. */
#define LARGEST_VALUE 1e15

/* |x|^2 - 2xy + |y|^2 loses digits far from the centre. Where the norm times the Gaussian kernel's value is
 * above this, the error could pass about 1e-5, and the value is worked out again in double precision. */
#define TRUSTED_NORM 16

/* The least kernel value that cannot be trusted. Only points of about this norm are near enough to matter, so
 * it bounds the exponent's error. */
DEVICE_INLINE float least_doubtful(float norm, int64_t columns)
{
    if (norm <= TRUSTED_NORM)
        return INFINITY;
    float doubtful = TRUSTED_NORM / norm * exp2f(-4 * FLT_EPSILON * (float)(columns + 4) * norm);
    return doubtful < 0x1p-40F ? -INFINITY : doubtful;
}
