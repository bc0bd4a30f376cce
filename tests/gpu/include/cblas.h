/* The part of the standard CBLAS interface that msaflow calls, for a machine that has only the library. */
#pragma once

enum CBLAS_ORDER { CblasRowMajor = 101 };
enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans = 112 };

void cblas_sgemm(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE a_form, enum CBLAS_TRANSPOSE b_form, int m,
                 int n, int k, float alpha, const float *a, int a_stride, const float *b, int b_stride,
                 float beta, float *c, int c_stride);
