/* The arrays and attributes of a model. */
#include "stages/svm/classifier.h"
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, size_t size)
{
    GError *error = NULL;
    scoped(classifier) *model = classifier_load(fuzz_hdf5(bytes), (int64_t)size % 8, &error);
    fuzz_verdict(model, &error);
}
