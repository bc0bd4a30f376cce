/* LAS files. */
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, size_t size)
{
    fuzz_dataset(fuzz_file("LASF", bytes, size));
}
