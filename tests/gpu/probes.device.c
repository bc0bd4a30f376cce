#include "tests/gpu/probes.h"

#include "stages/compute/device_kernel.h"

DEVICE_KERNEL(probe_count, struct probe, probe, item)
{
    probe->values[item] = (uint32_t)(item % 3);
    device_add(probe->total, (int32_t)(item % 3));
}

DEVICE_TEAM_KERNEL(probe_reverse, struct probe, probe, item)
{
    DEVICE_SHARED uint32_t held[PROBE_WIDTH];
    uint32_t *values = probe->values + item * PROBE_WIDTH;
    DEVICE_EACH (i, PROBE_WIDTH)
        held[i] = values[i];
    DEVICE_EACH (i, PROBE_WIDTH)
        values[i] = held[PROBE_WIDTH - 1 - i];
}
