/* Matrix products on the CPU, with the widest vector instructions that it has. */
#include "stages/compute/cpu_products.h"

#include "stages/compute/cpu.h"

void cpu_products(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                  int64_t b_stride, float *c, int64_t c_stride)
{
    enum simd_level level = simd_level();
    SIMD_SELECT(products, level)->compute(m, n, k, a, a_stride, b, b_stride, c, c_stride);
}
