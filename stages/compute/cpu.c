/* The CPU as a device. */
#include "stages/compute/device.h"

const struct device device_cpu = {
    .name = "cpu",
};
