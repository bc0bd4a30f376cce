/* What a file holds, and the choice of its reader. */
#include "stages/data/array.h"

void dataset_header_clear(struct dataset_header *header)
{
    g_free(header->label_name);
    g_strfreev(header->column_names);
    g_strfreev(header->class_names);
    g_strfreev(header->text_columns);
    g_free(header->source);
    g_free(header->crs);
}

/* NextDBSCAN's: rows and columns as 32-bit integers, and then the rows as 32-bit floats. */
static bool bin_read(struct contents *contents, GError **error)
{
    int32_t sizes[2];
    struct packing packing = {.offset = sizeof sizes, .type = NUMBER_FLOAT32};
    return file_read(contents->file, 0, sizeof sizes, sizes, error) &&
           (contents->values =
                packed_open(contents->file, &packing, 2, (int64_t[]){sizes[0], sizes[1]}, error));
}

static bool run_reader(struct contents *contents, const struct source *source, bool as_labels, GError **error)
{
    const struct file *file = contents->file;
    if (!file_check_array(file, source->array, error))
        return false;
    switch (file->format) {
    case FORMAT_HDF5:
        return hdf5_read(contents, source, as_labels, error);
    case FORMAT_NPY:
        return npy_read(contents, error);
    case FORMAT_BIN:
        return bin_read(contents, error);
    case FORMAT_LAS:
    case FORMAT_TILES:
        return las_read(contents, error);
    default:
        return error_fail(error, "%s: it must be converted first, as `analyse` does", file->path);
    }
}

bool contents_read(struct contents *contents, const struct source *source, bool as_labels, GError **error)
{
    contents->attributes = g_array_new(FALSE, FALSE, sizeof(struct column));
    contents->kept = g_ptr_array_new_with_free_func((GDestroyNotify)array_free);
    if (!(contents->file = file_open(source->path, error)) || !run_reader(contents, source, as_labels, error))
        return false;
    struct dataset_header *header = &contents->header;
    if (!header->source)
        header->source = g_path_get_basename(contents->file->path);
    if (header->column_names &&
        (!contents->values || g_strv_length(header->column_names) != array_columns(contents->values)))
        g_clear_pointer(&header->column_names, g_strfreev);
    return true;
}

void contents_add_attribute(struct contents *contents, const char *name, struct array *array, bool usual)
{
    struct column column = {g_utf8_make_valid(name, -1), array, 0, usual};
    g_array_append_val(contents->attributes, column);
    g_ptr_array_add(contents->kept, array);
}

void contents_replace(struct contents *contents, struct array **part, struct array *array)
{
    if (*part)
        g_ptr_array_add(contents->kept, *part);
    *part = array;
}

int64_t contents_held(const struct contents *contents)
{
    const struct array *parts[] = {contents->values, contents->labels, contents->source_rows};
    int64_t held = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        held += parts[i] ? parts[i]->held : 0;
    return held;
}

void contents_clear(struct contents *contents)
{
    if (!contents->kept)
        return;
    array_free(contents->values);
    array_free(contents->labels);
    array_free(contents->source_rows);
    for (guint i = 0; i < contents->attributes->len; i++)
        g_free(g_array_index(contents->attributes, struct column, i).name);
    g_array_unref(contents->attributes);
    g_ptr_array_unref(contents->kept);
    file_close(contents->file);
    dataset_header_clear(&contents->header);
}
