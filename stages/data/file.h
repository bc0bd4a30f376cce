/* A data file opened for reading, and which format it has. */
#pragma once

#include "workflows/model/error.h"
#include "workflows/model/scoped.h"

#include <stdint.h>

#define FILE_READABLE                                                                                        \
    "msaflow reads HDF5, .npy, LAS, LAZ, MAT, GDAL's rasters, and CSV and LIBSVM text in UTF-8"
#define FILE_TILES_SIGNATURE "\211msaflow tiles\n"
#define FILE_TILE_EXTENSIONS ".las .laz"

enum format {
    /* These are read in place. */
    FORMAT_HDF5,
    FORMAT_NPY,
    FORMAT_BIN,
    FORMAT_LAS,
    FORMAT_TILES, /* the converter's copy of LAZ or of a folder of tiles */
    /* The stage program converts these. */
    FORMAT_CSV,
    FORMAT_LIBSVM,
    /* The converter takes the rest. */
    FORMAT_LAZ,
    FORMAT_TILE_FOLDER,
    FORMAT_MAT,
    FORMAT_NETCDF,
    FORMAT_RASTER, /* or else unknown: GDAL decides */
    FORMAT_BAND_FOLDER,
};

struct file {
    char *path; /* for messages */
    int descriptor;
    int64_t size;
    enum format format;
    int64_t text_start; /* where a text begins, after its byte-order mark */
};

/* Tells the format by the content, and refuses a file that is empty or in a format known to be none of these.
 */
struct file *file_open(const char *path, GError **error);
void file_close(struct file *file);
SCOPED_DEFINE(file, file_close)

const char *file_format_name(enum format format);

bool file_is_text(const struct file *file);

/* Makes messages about a converted copy name its source, which is all that the user knows of. */
void file_rename(struct file *file, const char *name);

/* Whether the name ends in one of the extensions, as in ".tif .tiff", in any letter case. */
bool file_has_extension(const char *path, const char *extensions);

/* The paths of a folder's files with these extensions, B2 before B10, without hidden ones. */
GPtrArray *file_list(const char *folder, const char *extensions, GError **error);

/* Refuses the name of an array for a format that has no such names. */
bool file_check_array(const struct file *file, const char *array, GError **error);

/* These set an error and are false. */
bool file_ask_for_array(const char *path, const char *problem, const GPtrArray *choices, GError **error);
bool file_cut_short(const struct file *file, int64_t needed, GError **error);

/* Reads exactly these bytes. Several threads may do so at once. */
bool file_read(const struct file *file, int64_t offset, int64_t size, void *bytes, GError **error);

/* Fails unless the file holds `count` things of `size` bytes from `offset` on. `things` is their name. */
bool file_holds(const struct file *file, int64_t offset, int64_t count, int64_t size, const char *things,
                GError **error);
