/* Matrix products on the CPU, from CBLAS. */
#include "stages/compute/cpu.h"

#include <cblas.h>

void cpu_products(int64_t m, int64_t n, int64_t k, const float *a, int64_t a_stride, const float *b,
                  int64_t b_stride, float *c, int64_t c_stride)
{
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)m, (int)n, (int)k, 1, a, (int)a_stride, b,
                (int)b_stride, 0, c, (int)c_stride);
}
