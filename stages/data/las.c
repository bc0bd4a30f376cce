/* Reads uncompressed LAS 1.0 to 1.4: the points' x, y and z, their classification, and the coordinate system.
 */
#include "stages/data/array.h"

#include <math.h>
#include <string.h>

#define PIECE_BYTES (1 << 17)
#define CRS_LIMIT (1 << 20)
#define PROJECTION "LASF_Projection"
#define CLASSIFICATION "classification"

/* Where the header's fields lie. */
enum {
    AT_VERSION = 24,
    AT_HEADER_SIZE = 94,
    AT_POINTS_OFFSET = 96,
    AT_RECORD_COUNT = 100,
    AT_POINT_FORMAT = 104,
    AT_POINT_SIZE = 105,
    AT_POINT_COUNT = 107,
    AT_SCALES = 131,
    AT_SHIFTS = 155,
    HEADER_SIZE = 227,
    /* From version 1.4 on. */
    AT_EXTENDED_OFFSET = 235,
    AT_EXTENDED_COUNT = 243,
    AT_LONG_POINT_COUNT = 247,
    LONG_HEADER_SIZE = 375,
};

/* The variable-length records that describe a coordinate system, and the keys in the first. */
enum { RECORD_GEO_KEYS = 34735, RECORD_WKT = 2112, KEY_GEOGRAPHIC = 2048, KEY_PROJECTED = 3072 };

struct points {
    struct array array;
    int64_t offset, size, count;
    int format;
    double scale[3], shift[3];
};

/* LAS is little-endian throughout. */
static inline uint64_t load(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return GUINT64_FROM_LE(value);
}

static int64_t load_count(const uint8_t *bytes, size_t size)
{
    return (int64_t)MIN(load(bytes, size), UINT64_C(1) << 62);
}

static double load_double(const uint8_t *bytes)
{
    uint64_t bits = load(bytes, 8);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool read_records(const struct points *points, int64_t first, int64_t count, void *records,
                         GError **error)
{
    return file_read(points->array.file, points->offset + first * points->size, count * points->size, records,
                     error);
}

static bool read_coordinates(const struct array *array, int64_t first, int64_t count, double *values,
                             void *scratch, GError **error)
{
    const struct points points = *(const struct points *)array; /* a copy, which `values` cannot alias */
    if (!read_records(&points, first / 3, count / 3, scratch, error))
        return false;
    const uint8_t *record = scratch;
    for (int64_t i = 0; i < count; i += 3, record += points.size)
#pragma GCC unroll 3
        for (int axis = 0; axis < 3; axis++)
            values[i + axis] = (int32_t)load(record + 4 * axis, 4) * points.scale[axis] + points.shift[axis];
    return true;
}

static bool read_classes(const struct array *array, int64_t first, int64_t count, double *values,
                         void *scratch, GError **error)
{
    const struct points *points = (const struct points *)array;
    if (!read_records(points, first, count, scratch, error))
        return false;
    const uint8_t *record = scratch;
    for (int64_t i = 0; i < count; i++, record += points->size)
        values[i] = points->format < 6 ? record[15] & 31 : record[16];
    return true;
}

static char *crs_from_keys(const uint8_t *keys, int64_t size)
{
    int64_t geographic = 0, projected = 0;
    for (int64_t at = 8; at + 8 <= size; at += 8) {
        uint64_t key = load(keys + at, 2);
        if (key == KEY_GEOGRAPHIC)
            geographic = load_count(keys + at + 6, 2);
        if (key == KEY_PROJECTED)
            projected = load_count(keys + at + 6, 2);
    }
    int code = (int)(projected ? projected : geographic);
    return code >= 1024 && code < 32767 ? g_strdup_printf("EPSG:%d", code) : NULL;
}

/* Looks through `count` records for a coordinate system; WKT wins over keys. Extended records have a length
 * of 8 bytes in place of 2. The points do not depend on these records, so a damaged one only ends the search.
 */
static void find_crs(const struct file *file, int64_t offset, int64_t count, size_t length_size, char **crs)
{
    uint8_t head[60];
    int64_t head_size = 52 + (int64_t)length_size;
    for (; count > 0 && offset < file->size && file_read(file, offset, head_size, head, NULL); count--) {
        int64_t size = load_count(head + 20, length_size), start = offset + head_size;
        uint64_t record = load(head + 18, 2);
        offset = start + size;
        if (memcmp(head + 2, PROJECTION, sizeof PROJECTION) != 0 || size > CRS_LIMIT)
            continue;
        g_autofree char *body = g_malloc0((size_t)size + 1);
        if (!file_read(file, start, size, body, NULL))
            return;
        if (record == RECORD_WKT && *body) {
            g_free(*crs);
            *crs = g_steal_pointer(&body);
        } else if (record == RECORD_GEO_KEYS && !*crs) {
            *crs = crs_from_keys((uint8_t *)body, size);
        }
    }
}

static bool check_points(const struct points *points, GError **error)
{
    static const int64_t least_size[] = {20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67};
    const struct file *file = points->array.file;
    if (points->format & 0xc0)
        return error_fail(error,
                          "%s: this is LAZ (compressed LAS), which cannot be read; decompress it first, with "
                          "`laszip` or `pdal translate`. " FILE_READABLE,
                          file->path);
    if (points->format >= (int)G_N_ELEMENTS(least_size))
        return error_fail(error, "%s: LAS point format %d is unknown; formats 0 to 10 are read", file->path,
                          points->format);
    if (points->size < least_size[points->format] || points->offset < HEADER_SIZE)
        return error_fail(error, "%s: the LAS header is damaged: the points' size or place is impossible",
                          file->path);
    for (int axis = 0; axis < 3; axis++)
        if (points->scale[axis] == 0 ||
            !isfinite(fabs(points->scale[axis]) * 0x1p31 + fabs(points->shift[axis])))
            return error_fail(error, "%s: the LAS header is damaged: the scale or offset of %c is impossible",
                              file->path, "xyz"[axis]);
    if (points->count == 0)
        return error_fail(error, "%s: the LAS header says that the file has no points", file->path);
    return file_holds(file, points->offset, points->count, points->size, "points", error);
}

static bool read_header(struct points *points, char **crs, GError **error)
{
    const struct file *file = points->array.file;
    uint8_t header[LONG_HEADER_SIZE] = {0};
    if (!file_read(file, 0, HEADER_SIZE, header, error))
        return false;
    int major = header[AT_VERSION], minor = header[AT_VERSION + 1];
    if (major != 1 || minor > 4)
        return error_fail(error, "%s: LAS %d.%d is unknown; 1.0 to 1.4 are read", file->path, major, minor);
    if (minor == 4 && !file_read(file, 0, LONG_HEADER_SIZE, header, error))
        return false;
    points->offset = load_count(header + AT_POINTS_OFFSET, 4);
    points->format = header[AT_POINT_FORMAT];
    points->size = load_count(header + AT_POINT_SIZE, 2);
    points->count = load_count(header + AT_LONG_POINT_COUNT, 8);
    if (points->count == 0)
        points->count = load_count(header + AT_POINT_COUNT, 4);
    for (int axis = 0; axis < 3; axis++) {
        points->scale[axis] = load_double(header + AT_SCALES + 8 * axis);
        points->shift[axis] = load_double(header + AT_SHIFTS + 8 * axis);
    }
    if (!check_points(points, error))
        return false;
    find_crs(file, load_count(header + AT_HEADER_SIZE, 2), load_count(header + AT_RECORD_COUNT, 4), 2, crs);
    find_crs(file, load_count(header + AT_EXTENDED_OFFSET, 8), load_count(header + AT_EXTENDED_COUNT, 4), 8,
             crs);
    return true;
}

static bool open_array(const struct points *points, bool classes, struct array **array, GError **error)
{
    struct points *copy = g_new(struct points, 1);
    *copy = *points;
    *array = &copy->array;
    copy->array.type = classes ? NUMBER_UINT8 : NUMBER_FLOAT64;
    copy->array.piece = PIECE_BYTES / points->size * (classes ? 1 : 3);
    copy->array.read = classes ? read_classes : read_coordinates;
    return array_set_shape(*array, classes ? 1 : 2, (int64_t[]){points->count, 3}, error);
}

bool las_read(struct contents *contents, const struct source *source, bool as_labels, GError **error)
{
    struct dataset_header *header = &contents->header;
    struct points points = {.array = {.file = contents->file, .finite = true, .scratch = PIECE_BYTES}};
    header->kind = DATA_POINTS;
    header->column_names = g_strsplit("x y z", " ", -1);
    if (!read_header(&points, &header->crs, error) || !open_array(&points, false, &contents->values, error))
        return false;
    if (!as_labels && !(source->label && g_ascii_strcasecmp(source->label, CLASSIFICATION) == 0))
        return true;
    header->label_name = g_strdup(CLASSIFICATION);
    return open_array(&points, true, &contents->labels, error);
}
