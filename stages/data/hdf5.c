/* Reads datasets from HDF5 files, ours and anyone else's. writer.c writes the same layout. */
#include "stages/data/array.h"
#include "stages/data/h5.h"

#include <limits.h>
#include <string.h>

#define CHUNK_CACHE_LIMIT 0x1p28
#define CHUNK_CACHE_SLOTS 10007
#define CHOICES_SHOWN 20

/* An array that only the library can read: in chunks, compressed, or of an unusual type. */
struct stored {
    struct array array;
    h5_id id;
};

static bool read_stored(const struct array *array, int64_t first, int64_t count, double *values,
                        G_GNUC_UNUSED void *scratch, GError **error)
{
    return h5_read_range(((const struct stored *)array)->id, H5T_NATIVE_DOUBLE, first, count, values) ||
           h5_fail(error, array->file->path, "read its values");
}

static void close_stored(struct array *array)
{
    h5_release(&((struct stored *)array)->id);
}

static bool is_numeric(hid_t array)
{
    g_auto(h5_id) type = H5Dget_type(array);
    H5T_class_t class = H5Tget_class(type);
    return class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_ENUM;
}

/* Finds the number type that holds the array's values, and says whether they are stored as just that. */
static bool find_type(hid_t array, struct packing *packing)
{
    g_auto(h5_id) declared = H5Dget_type(array);
    g_auto(h5_id) type = H5Tget_class(declared) == H5T_ENUM ? H5Tget_super(declared) : H5Tcopy(declared);
    g_auto(h5_id) native = H5Tget_native_type(type, H5T_DIR_ASCEND);
    int kind = H5Tget_class(type) == H5T_FLOAT ? 'f' : H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i';
    if (!packed_find_type(kind, H5Tget_size(native), &packing->type)) {
        packing->type = NUMBER_FLOAT64;
        return false;
    }
    packing->swapped = H5Tget_order(type) != H5Tget_order(native);
    return H5Tset_order(type, H5Tget_order(native)) >= 0 && H5Tequal(type, native) > 0;
}

/* Reuse goes by this file's content, and would not notice that another file had changed. */
static bool lies_elsewhere(hid_t root, hid_t array, hid_t creation)
{
    char own[PATH_MAX] = "", holder[PATH_MAX] = "";
    H5Fget_name(root, own, sizeof own);
    H5Fget_name(array, holder, sizeof holder);
    return strcmp(holder, own) != 0 || H5Pget_layout(creation) == H5D_VIRTUAL ||
           H5Pget_external_count(creation) > 0;
}

/* Reading row by row inflates each chunk once only if the cache holds a whole row of chunks. */
static hid_t open_with_cache(hid_t root, const char *name, hid_t creation, const struct array *array)
{
    g_auto(h5_id) access = H5Pcreate(H5P_DATASET_ACCESS);
    hsize_t chunk[ARRAY_RANK];
    if (H5Pget_layout(creation) == H5D_CHUNKED && H5Pget_chunk(creation, ARRAY_RANK, chunk) == array->rank) {
        double bytes = sizeof(double) * (double)chunk[0];
        for (int i = 1; i < array->rank; i++)
            bytes *= (double)array->shape[i] + (double)chunk[i];
        H5Pset_chunk_cache(access, CHUNK_CACHE_SLOTS, (size_t)MIN(bytes, CHUNK_CACHE_LIMIT), 1);
    }
    return H5Dopen2(root, name, access);
}

static herr_t collect_choice(hid_t root, const char *name, const H5L_info_t *link, void *choices)
{
    g_auto(h5_id) array = link->type == H5L_TYPE_HARD ? H5Dopen2(root, name, H5P_DEFAULT) : H5I_INVALID_HID;
    int64_t shape[H5S_MAX_RANK];
    if (array >= 0 && is_numeric(array) && h5_shape(array, shape) > 0)
        g_ptr_array_add(choices, g_strconcat("/", name, NULL));
    return 0;
}

/* The names of the file's arrays of numbers. */
static GPtrArray *list_choices(hid_t root)
{
    GPtrArray *choices = g_ptr_array_new_with_free_func(g_free);
    H5Lvisit(root, H5_INDEX_NAME, H5_ITER_INC, collect_choice, choices);
    return choices;
}

static bool ask_for_choice(const char *path, hid_t root, const char *problem, GError **error)
{
    g_autoptr(GPtrArray) choices = list_choices(root);
    if (choices->len == 0)
        return error_fail(error, "%s: the file holds no array of real numbers", path);
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < MIN(choices->len, CHOICES_SHOWN); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (char *)choices->pdata[i]);
    g_autofree char *name = g_path_get_basename(path);
    return error_fail(error, "%s: %s; name one of %s%s, as in %s:%s", path, problem, list->str,
                      choices->len > CHOICES_SHOWN ? ", ..." : "", name, (char *)choices->pdata[0]);
}

static bool open_array(const struct file *file, hid_t root, const char *name, struct array **array,
                       GError **error)
{
    g_auto(h5_id) id = H5Dopen2(root, name, H5P_DEFAULT);
    if (id < 0 || !is_numeric(id)) {
        g_autofree char *problem = g_strdup_printf("there is no array of real numbers called %s", name);
        return ask_for_choice(file->path, root, problem, error);
    }
    g_auto(h5_id) creation = H5Dget_create_plist(id);
    if (lies_elsewhere(root, id, creation))
        return error_fail(error, "%s: the values of %s lie in another file; name that one, or copy them in",
                          file->path, name);
    int64_t shape[H5S_MAX_RANK];
    int rank = h5_shape(id, shape);
    struct packing packing = {0};
    bool plain = find_type(id, &packing);
    /* An array that was never written has no storage, and its offset means nothing. */
    if (plain && H5Pget_layout(creation) == H5D_CONTIGUOUS && H5Dget_storage_size(id) > 0) {
        packing.offset = (int64_t)MIN(H5Dget_offset(id), (haddr_t)file->size);
        return (*array = packed_open(file, &packing, rank, shape, error));
    }
    struct stored *stored = g_new0(struct stored, 1);
    *array = &stored->array;
    **array = (struct array){.file = file, .type = packing.type, .read = read_stored, .close = close_stored};
    if (!array_set_shape(*array, rank, shape, error))
        return false;
    h5_release(&id);
    stored->id = open_with_cache(root, name, creation, *array);
    return true;
}

static bool has(hid_t root, const char *name)
{
    return H5Lexists(root, name, H5P_DEFAULT) > 0;
}

static bool has_text(hid_t root, const char *name, const char *wanted)
{
    g_autofree char *text = h5_get_text(root, name);
    return g_strcmp0(text, wanted) == 0;
}

static void read_description(hid_t root, struct dataset_header *header)
{
    header->kind = has_text(root, "kind", "points") ? DATA_POINTS : DATA_TABLE;
    header->column_names = h5_get_names(root, "column_names");
    header->class_names = h5_get_names(root, "class_names");
    header->crs = h5_get_text(root, "crs");
    if (!h5_is_ours(root)) /* others may mean something else by these names */
        return;
    header->source = h5_get_text(root, "source");
    header->label_name = h5_get_text(root, "label_name");
    int64_t first_index;
    header->sparse = h5_get_integer(root, "first_index", &first_index);
    header->from_zero = header->sparse && first_index == 0;
    header->split = has_text(root, "split", "blocks")   ? SPLIT_BLOCKS
                    : has_text(root, "split", "random") ? SPLIT_RANDOM
                                                        : SPLIT_NONE;
    h5_get_integer(root, "gap", &header->gap);
}

/* The layout with /data and /labels. */
static bool read_layout(struct contents *contents, hid_t root, bool as_labels, GError **error)
{
    const struct file *file = contents->file;
    read_description(root, &contents->header);
    if (as_labels)
        return open_array(file, root, "/labels", &contents->labels, error);
    return open_array(file, root, "/data", &contents->values, error) &&
           (!has(root, "labels") || open_array(file, root, "/labels", &contents->labels, error)) &&
           (!has(root, "source_rows") ||
            open_array(file, root, "/source_rows", &contents->source_rows, error));
}

bool hdf5_read(struct contents *contents, const struct source *source, bool as_labels, GError **error)
{
    struct file *file = contents->file;
    g_auto(h5_id) root = h5_open(file->path, error);
    if (root < 0)
        return false;
    /* Messages name the text file, which is all that the user knows of. */
    char *original =
        h5_is_ours(root) && H5Aexists(root, "converted") > 0 ? h5_get_text(root, "source") : NULL;
    if (original) {
        g_free(file->path);
        file->path = original;
    }
    if (has_text(root, "kind", "model"))
        return error_fail(error, "%s: this is a model, not %s; give it as the input `model`", file->path,
                          as_labels ? "labels" : "data");
    if (H5Aexists(root, "_NCProperties") > 0)
        return error_fail(error, "%s: this is a NetCDF file, which cannot be read; " FILE_READABLE,
                          file->path);

    const char *usual = as_labels ? "labels" : "data", *name = source->array;
    if (name ? strcmp(name + (*name == '/'), usual) == 0 : has(root, usual))
        return read_layout(contents, root, as_labels, error);
    if (name)
        return open_array(file, root, name, &contents->values, error);
    if (h5_is_ours(root) && !has(root, "data"))
        return error_fail(error, "%s: this holds labels but no data; give it as the input `labels`",
                          file->path);
    g_autoptr(GPtrArray) choices = list_choices(root);
    if (choices->len != 1)
        return ask_for_choice(file->path, root, "the file holds several arrays", error);
    return open_array(file, root, choices->pdata[0], &contents->values, error);
}
