/* Joins the arrays that the readers find into a dataset, and checks that they belong together. */
#include "stages/data/dataset.h"

#include "stages/data/array.h"
#include "workflows/model/units.h"

#include <math.h>
#include <string.h>

#define BATCH_VALUES (1 << 17)
#define INTEGER_BATCH (1 << 16)

struct dataset {
    struct dataset_header header; /* its texts are those of the contents */
    struct contents data, truth;
    const struct array *labels;
};

static bool read_contents(struct contents *contents, const struct source *source, bool as_labels,
                          GError **error)
{
    const struct file *file = contents->file = file_open(source->path, error);
    if (!file)
        return false;
    if (source->array && file->format != FORMAT_HDF5)
        return error_fail(error, "%s: only HDF5 files hold named arrays; leave out ':%s'", file->path,
                          source->array);
    if (file_is_text(file))
        return error_fail(error, "%s: text must be converted first, with msaflow-convert", file->path);
    if (!(file->format == FORMAT_HDF5  ? hdf5_read(contents, source, as_labels, error)
          : file->format == FORMAT_LAS ? las_read(contents, source, as_labels, error)
                                       : npy_read(contents, error)))
        return false;
    if (!contents->header.source)
        contents->header.source = g_path_get_basename(file->path);
    if (as_labels && !contents->labels)
        contents->labels = g_steal_pointer(&contents->values);
    return true;
}

void dataset_header_clear(struct dataset_header *header)
{
    g_free(header->label_name);
    g_strfreev(header->column_names);
    g_strfreev(header->class_names);
    g_free(header->source);
    g_free(header->crs);
}

static void clear_contents(struct contents *contents)
{
    array_free(contents->values);
    array_free(contents->labels);
    array_free(contents->source_rows);
    file_close(contents->file);
    dataset_header_clear(&contents->header);
}

static void set_rows(struct dataset_header *header, const struct array *array, bool image)
{
    header->rows = array->shape[0];
    if (image) {
        header->kind = DATA_IMAGE;
        header->height = array->shape[0];
        header->width = array->shape[1];
        header->rows *= header->width;
    }
}

/* Whether the array has one element for each row. Further dimensions of length 1 do no harm. */
static bool check_one_for_each_row(const struct dataset *dataset, const struct array *array, const char *what,
                                   GError **error)
{
    const struct dataset_header *header = &dataset->header;
    bool image = header->kind == DATA_IMAGE;
    const int64_t *wanted = image ? (int64_t[]){header->height, header->width} : &header->rows;
    if (array->elements == header->rows && array->shape[0] == wanted[0] &&
        (!image || array->rank < ARRAY_RANK || array->shape[2] == 1))
        return true;
    g_autofree char *found = array_shape_text(array->rank, array->shape);
    g_autofree char *needed = array_shape_text(image ? 2 : 1, wanted);
    return error_fail(error, "%s: the %s have the shape %s, but %s has %s %s, and each needs one",
                      array->file->path, what, found, header->source, needed, image ? "pixels" : "rows");
}

static bool take_labels(struct dataset *dataset, const struct contents *contents, GError **error)
{
    dataset->labels = contents->labels;
    dataset->header.labelled = dataset->labels;
    dataset->header.label_name = contents->header.label_name;
    dataset->header.class_names = dataset->labels ? contents->header.class_names : NULL;
    return !dataset->labels || check_one_for_each_row(dataset, dataset->labels, "labels", error);
}

/* The converter has already taken the labels out of a table's columns. Another choice would be ignored. */
static bool check_label_name(const struct dataset_header *header, const struct source *source, GError **error)
{
    if (!source->label || (header->label_name ? g_ascii_strcasecmp(header->label_name, source->label) == 0
                                              : header->labelled || !header->column_names))
        return true;
    return error_fail(error,
                      "%s: '%s' cannot serve as its labels; `label` chooses a column of a CSV file, or a LAS "
                      "file's classification, in the stage that reads that file",
                      source->path, source->label);
}

struct dataset *dataset_open(const struct source *data, const struct source *labels, GError **error)
{
    scoped(dataset) *dataset = g_new0(struct dataset, 1);
    if (!read_contents(&dataset->data, data, false, error))
        return NULL;
    const struct array *values = dataset->data.values, *source_rows = dataset->data.source_rows;
    struct dataset_header *header = &dataset->header;
    *header = dataset->data.header;
    set_rows(header, values, values->rank == 3);
    header->columns = values->elements / header->rows;
    header->type = values->type;
    if (header->column_names && g_strv_length(header->column_names) != header->columns)
        header->column_names = NULL;
    if (source_rows && !check_one_for_each_row(dataset, source_rows, "source rows", error))
        return NULL;
    bool joined = labels && labels->path
                      ? read_contents(&dataset->truth, labels, true, error) &&
                            take_labels(dataset, &dataset->truth, error)
                      : take_labels(dataset, &dataset->data, error) && check_label_name(header, data, error);
    return joined ? g_steal_pointer(&dataset) : NULL;
}

struct dataset *dataset_open_labels(const struct source *labels, GError **error)
{
    scoped(dataset) *dataset = g_new0(struct dataset, 1);
    if (!read_contents(&dataset->truth, labels, true, error))
        return NULL;
    const struct array *array = dataset->truth.labels;
    dataset->header.source = dataset->truth.header.source;
    set_rows(&dataset->header, array, array->elements > array->shape[0]);
    return take_labels(dataset, &dataset->truth, error) ? g_steal_pointer(&dataset) : NULL;
}

void dataset_close(struct dataset *dataset)
{
    if (!dataset)
        return;
    clear_contents(&dataset->data);
    clear_contents(&dataset->truth);
    g_free(dataset);
}

const struct dataset_header *dataset_header(const struct dataset *dataset)
{
    return &dataset->header;
}

int64_t dataset_batch_rows(const struct dataset_header *header)
{
    return CLAMP(BATCH_VALUES / MAX(header->columns, 1), 1, header->rows);
}

bool dataset_allows_threads(const struct dataset *dataset)
{
    return dataset->data.values->piece > 0;
}

static void find_valid(const double *values, int64_t count, int64_t columns, bool *valid)
{
#pragma omp parallel for if (count * columns > BATCH_VALUES)
    for (int64_t row = 0; row < count; row++) {
        bool finite = true;
        for (int64_t column = 0; column < columns; column++)
            finite &= isfinite(values[row * columns + column]) != 0;
        valid[row] = finite;
    }
}

bool dataset_read_doubles(struct dataset *dataset, int64_t first, int64_t count, double *values, bool *valid,
                          GError **error)
{
    int64_t columns = dataset->header.columns;
    if (!array_read(dataset->data.values, first * columns, count * columns, values, error))
        return false;
    if (valid && dataset->data.values->finite)
        memset(valid, true, (size_t)count);
    else if (valid)
        find_valid(values, count, columns, valid);
    return true;
}

bool dataset_read_labels(struct dataset *dataset, int64_t first, int64_t count, int32_t *labels,
                         GError **error)
{
    if (!dataset->labels)
        return error_fail(error,
                          "%s: it has no labels; give them as the input `labels`, or name their column "
                          "with `label`",
                          dataset->data.file->path);
    bool image = dataset->header.kind == DATA_IMAGE;
    g_autofree double *values = g_new(double, (size_t)MIN(count, INTEGER_BATCH));
    for (int64_t done = 0; done < count; done += INTEGER_BATCH) {
        int64_t batch = MIN(count - done, INTEGER_BATCH);
        if (!array_read(dataset->labels, first + done, batch, values, error))
            return false;
        for (int64_t i = 0; i < batch; i++) {
            double value = values[i];
            if (isnan(value) || (image && value == 0))
                labels[done + i] = DATASET_UNLABELLED;
            else if (value >= INT32_MIN && value <= INT32_MAX && (int32_t)value == value)
                labels[done + i] = (int32_t)value;
            else
                return error_fail(error,
                                  "%s: label number %s is %g, but a class is a whole number of 32 bits",
                                  dataset->labels->file->path, units_count(first + done + i + 1).text, value);
        }
    }
    return true;
}

bool dataset_has_source_rows(const struct dataset *dataset)
{
    return dataset->data.source_rows;
}

bool dataset_read_source_rows(struct dataset *dataset, int64_t first, int64_t count, int64_t *rows,
                              GError **error)
{
    const struct array *array = dataset->data.source_rows;
    g_autofree double *values = array ? g_new(double, (size_t)count) : NULL;
    if (array && !array_read(array, first, count, values, error))
        return false;
    for (int64_t i = 0; i < count; i++)
        rows[i] = !array ? first + i : fabs(values[i]) < 0x1p62 ? (int64_t)values[i] : -1;
    return true;
}
