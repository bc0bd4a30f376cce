/* The CPU as a device. */
#include "stages/compute/cpu.h"

const struct device device_cpu = {
    .name = "cpu",
    .sort = cpu_sort,
    .products = cpu_products,
};
