/* NumPy files. */
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, size_t size)
{
    fuzz_dataset(fuzz_file("\223NUMPY", bytes, size));
}
