/* An array of numbers in a file, whatever the format, and the readers that find such arrays. */
#pragma once

#include "stages/data/dataset.h"
#include "stages/data/file.h"

#define ARRAY_RANK 3

/* A reader's own struct starts with this one. Elements are counted with the last dimension running fastest.
 */
struct array {
    const struct file *file;
    int rank;
    int64_t shape[ARRAY_RANK], elements;
    enum number_type type;
    bool finite; /* no element can be infinite or NaN */
    /* Threads read pieces of this many elements at once, each with that much scratch memory. With 0, one
     * thread reads the whole range. */
    int64_t piece;
    size_t scratch;
    bool (*read)(const struct array *array, int64_t first, int64_t count, double *values, void *scratch,
                 GError **error);
    void (*close)(struct array *array); /* or NULL */
};

/* Refuses an array that is empty or has no dimensions or too many. */
bool array_set_shape(struct array *array, int rank, const int64_t *shape, GError **error);

/* "145 x 145 x 200", which the caller frees. */
char *array_shape_text(int rank, const int64_t *shape);

bool array_read(const struct array *array, int64_t first, int64_t count, double *values, GError **error);
void array_free(struct array *array);
SCOPED_DEFINE(array, array_free)

/* How an array lies in its file, element after element. */
struct packing {
    int64_t offset;
    enum number_type type;
    bool swapped; /* the bytes are not in this processor's order */
    bool fortran; /* the first dimension runs fastest */
};

struct array *packed_open(const struct file *file, const struct packing *packing, int rank,
                          const int64_t *shape, GError **error);

/* The type of that size and of NumPy's kind 'i', 'u' or 'f', if there is one. */
bool packed_find_type(int kind, size_t size, enum number_type *type);

/* What a file holds. Of the header, a reader fills in only what the arrays do not tell. */
struct contents {
    struct file *file;
    struct dataset_header header;
    struct array *values, *labels, *source_rows;
};

/* Each reader fills in the contents of `contents->file`. In a file of labels, `values` stand in where there
 * are no `labels`. What it has filled in is the caller's to free, after a failure too. */
bool hdf5_read(struct contents *contents, const struct source *source, bool as_labels, GError **error);
bool npy_read(struct contents *contents, GError **error);
bool las_read(struct contents *contents, const struct source *source, bool as_labels, GError **error);
