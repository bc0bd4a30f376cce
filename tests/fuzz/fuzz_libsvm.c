/* LIBSVM text. */
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, size_t size)
{
    fuzz_text("libsvm", bytes, size);
}
