/* A data file opened for reading, and which format it has. */
#pragma once

#include "workflows/model/error.h"
#include "workflows/model/scoped.h"

#include <stdint.h>

#define FILE_READABLE "msaflow reads HDF5, NumPy .npy, uncompressed LAS, and CSV and LIBSVM text in UTF-8"

enum format { FORMAT_HDF5, FORMAT_NPY, FORMAT_LAS, FORMAT_CSV, FORMAT_LIBSVM };

struct file {
    char *path; /* for messages */
    int descriptor;
    int64_t size;
    enum format format;
    int64_t text_start; /* where a text begins, after its byte-order mark */
};

/* Tells the format by the content, and refuses a file that is empty or in none of these formats. */
struct file *file_open(const char *path, GError **error);
void file_close(struct file *file);
SCOPED_DEFINE(file, file_close)

const char *file_format_name(enum format format);

/* Whether the file must go through the converter. */
bool file_is_text(const struct file *file);

/* Reads exactly these bytes. Several threads may do so at once. */
bool file_read(const struct file *file, int64_t offset, int64_t size, void *bytes, GError **error);

/* Fails unless the file holds `count` things of `size` bytes from `offset` on. `things` is their name. */
bool file_holds(const struct file *file, int64_t offset, int64_t count, int64_t size, const char *things,
                GError **error);
