/* What the fuzz targets share. Each runs in a scratch folder, which run.sh makes. */
#pragma once

#include "stages/data/dataset.h"

/* libFuzzer calls these. A target defines fuzz() alone. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The bytes are followed by a NUL. */
void fuzz(char *bytes, size_t size);

/* Writes a file that begins with the signature and goes on with the bytes, and returns its name. */
const char *fuzz_file(const char *signature, const char *bytes, size_t size);

/* A reader that refuses must say why, and one that accepts must not. Returns `accepted`. */
bool fuzz_verdict(bool accepted, GError **error);

/* Opens a dataset, and reads its first and last rows. False if it was refused. */
bool fuzz_source(const struct source *source);

/* The same with all its columns, and then with its labels alone and with some of its attributes. */
bool fuzz_dataset(const char *path);

/* Converts a text, if the bytes are recognised as that format, and reads the result. */
void fuzz_text(const char *format, const char *bytes, size_t size);

/* Writes a sound HDF5 file, since damage to the container is HDF5's to find, and returns its name. Each line
 * of the script adds to it:
 *
 *   text NAME TEXT      integer NAME 1      number NAME 0.5      names NAME A B ...
 *   array NAME TYPE SHAPE VALUE ...         as in: array data 0 2x3 1 2 3, whose values repeat
 */
const char *fuzz_hdf5(const char *script);
