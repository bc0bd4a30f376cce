/* The energy counters of NVIDIA's GPUs. The driver's library is loaded at the first call. */
#pragma once

#include <stdint.h>

/* What these GPUs of the node have used together since the driver started, in joules. NAN unless all tell. */
double nvml_joules(uint64_t gpus);
