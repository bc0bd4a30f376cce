/* The arrays and attributes of an HDF5 dataset. */
#include "tests/fuzz/fuzz.h"

void fuzz(char *bytes, G_GNUC_UNUSED size_t size)
{
    fuzz_dataset(fuzz_hdf5(bytes));
}
