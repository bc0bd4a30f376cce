/* Kernels that try the back ends themselves. */
#pragma once

#include "stages/compute/device.h"

struct probe {
    uint32_t *values;
    int32_t *total;
};

#define PROBE_WIDTH 700

/* Sets each value to its item % 3, and adds that to the total. */
extern const struct device_kernel probe_count;

/* Turns each item's PROBE_WIDTH values round. */
extern const struct device_kernel probe_reverse;
