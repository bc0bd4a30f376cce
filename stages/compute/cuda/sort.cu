/* Sorting and scanning with CUB, apart from the rest because it is slow to compile. */
#include "stages/compute/cuda/primitives.h"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

/* CUB's functions are called twice: for the size of their scratch memory, and then to work. */
template <typename function> static void with_scratch(int64_t count, const char *action, function call)
{
    size_t bytes = 0;
    if (count > INT32_MAX)
        cuda_fail(action, "too many items");
    if (!CUDA_TRY(call(nullptr, bytes), action))
        return;
    void *scratch = cuda_allocate((int64_t)bytes, 1);
    (void)CUDA_TRY(call(scratch, bytes), action);
    cuda_release(scratch);
}

template <typename item> static void finish(cub::DoubleBuffer<item> &buffers, item *result, int64_t count)
{
    if (buffers.Current() != result)
        (void)CUDA_TRY(cudaMemcpyAsync(result, buffers.Current(), (size_t)count * sizeof(item),
                                       cudaMemcpyDeviceToDevice),
                       "sort");
    cuda_release(buffers.d_buffers[1]);
}

bool cuda_sort(uint64_t *keys, uint32_t *values, int64_t count, int bits)
{
    if (count < 2 || bits == 0)
        return !cuda_has_failed();
    cub::DoubleBuffer<uint64_t> key_buffers(keys, (uint64_t *)cuda_allocate(count, sizeof *keys));
    cub::DoubleBuffer<uint32_t> value_buffers(values, (uint32_t *)cuda_allocate(count, sizeof *values));
    with_scratch(count, "sort", [&](void *scratch, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_buffers, value_buffers, (int)count, 0,
                                               bits);
    });
    finish(key_buffers, keys, count);
    finish(value_buffers, values, count);
    return !cuda_has_failed();
}

void cuda_scan(uint32_t *values, int64_t count)
{
    if (count > 0)
        with_scratch(count, "scan", [&](void *scratch, size_t &bytes) {
            return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, (int)count);
        });
}
