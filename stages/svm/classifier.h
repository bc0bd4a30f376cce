/* A trained SVM with what ties it to datasets, and its file, whose layout docs/svm.md describes. */
#pragma once

#include "stages/svm/svm.h"
#include "workflows/model/error.h"

struct classifier {
    struct svm_model svm;
    int32_t *labels;                    /* of each class, rising */
    char **class_names, **column_names; /* as in a dataset's header */
    bool sparse;                        /* it learnt from LIBSVM text, where any further column is zero */
    double *values;                     /* of the vectors, once loaded */
};

/* The kernel's enum svm_kernel_type, or -1. */
int classifier_kernel_type(const char *name);

bool classifier_save(const struct classifier *classifier, const char *path, GError **error);

/* A sparse classifier with fewer than `sparse_columns` columns gets the others, filled with zeros. */
struct classifier *classifier_load(const char *path, int64_t sparse_columns, GError **error);
void classifier_free(struct classifier *classifier);
SCOPED_DEFINE(classifier, classifier_free)
