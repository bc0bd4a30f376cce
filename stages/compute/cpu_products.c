/* Matrix products on the CPU: from CBLAS, unless the rows are short. */
#include "stages/compute/cpu_products.h"

#include "stages/compute/cpu.h"

#include <cblas.h>

void cpu_products(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                  int64_t b_stride, float *c, int64_t c_stride)
{
    if (k <= SHORT_ROW) {
        enum simd_level level = simd_level();
        SIMD_SELECT(short_products, level)->compute(m, n, k, a, a_stride, b, b_stride, c, c_stride);
    } else {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)m, (int)n, (int)k, 1, a, (int)a_stride, b,
                    (int)b_stride, 0, c, (int)c_stride);
    }
}
