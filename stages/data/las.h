/* The structure of LAS 1.0 to 1.4, for reading, decompressing and exporting. */
#pragma once

#include "stages/data/array.h"

#include <string.h>

/* Where the header's fields lie. */
enum {
    LAS_AT_ENCODING = 6,
    LAS_AT_VERSION = 24,
    LAS_AT_SOFTWARE = 58,
    LAS_AT_HEADER_SIZE = 94,
    LAS_AT_POINTS_OFFSET = 96,
    LAS_AT_RECORD_COUNT = 100,
    LAS_AT_POINT_FORMAT = 104,
    LAS_AT_POINT_SIZE = 105,
    LAS_AT_POINT_COUNT = 107,
    LAS_AT_RETURN_COUNTS = 111,
    LAS_AT_SCALES = 131,
    LAS_AT_SHIFTS = 155,
    LAS_AT_EXTENT = 179,
    LAS_HEADER_SIZE = 227,
    /* From version 1.4 on. */
    LAS_AT_EXTENDED_OFFSET = 235,
    LAS_AT_EXTENDED_COUNT = 243,
    LAS_AT_LONG_POINT_COUNT = 247,
    LAS_AT_LONG_RETURN_COUNTS = 255,
    LAS_LONG_HEADER_SIZE = 375,
};

enum { LAS_RECORD_HEAD = 54, LAS_RECORD_EXTRA_BYTES = 4, LAS_RECORD_WKT = 2112, LAS_DESCRIPTOR_SIZE = 192 };

enum { LAS_RECORD_GEO_KEYS = 34735, LAS_KEY_GEOGRAPHIC = 2048, LAS_KEY_PROJECTED = 3072 };

/* The converter's copy of LAZ, or of a folder of tiles, starts with FILE_TILES_SIGNATURE and the source's
 * name, padded to this size. Each tile follows as its length in 8 bytes, and a whole uncompressed LAS file.
 */
#define LAS_TILES_HEAD 272

/* A variable-length record. */
struct las_record {
    char user[17], description[33];
    int id;
    int64_t start, size; /* of its body in the file */
};

/* An attribute of the points. */
struct las_field {
    char name[40];
    int at;
    enum number_type type;
    int shift, bits; /* within a byte; 0 bits is the whole number */
    struct coding coding;
};

/* One LAS file, which starts at `base` of the file that holds it. */
struct las_tile {
    uint8_t header[LAS_LONG_HEADER_SIZE];
    int64_t base, offset; /* of the first point, in the holding file */
    int64_t size, count;  /* of the points */
    int64_t first;        /* its first point's number in the cloud */
    int format;
    bool compressed;
    double scale[3], shift[3];
    int64_t described;   /* how many of a point's bytes its format and its extra-bytes record account for */
    int64_t descriptors; /* of extra bytes, as far as they make sense */
    char *crs;
    GArray *records, *fields;
};

/* Reads the tile between two places of the file. It is to be cleared after a failure too. */
bool las_tile_read(struct las_tile *tile, const struct file *file, int64_t base, int64_t end, GError **error);
void las_tile_clear(void *data);

const struct las_field *las_tile_field(const struct las_tile *tile, const char *name);

/* Whether some point format has an attribute of this name, in any letter case. */
bool las_is_standard_field(const char *name);

/* The size of a point of that format, without extra bytes. */
int las_format_size(int format);

/* The tiles that hold points, in a LAS file or the converter's copy. */
GArray *las_tiles(const struct file *file, GError **error);

/* The tile that holds a point. */
const struct las_tile *las_tile_of(const GArray *tiles, int64_t point);

/* LAS is little-endian throughout. */
static inline uint64_t las_load(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return GUINT64_FROM_LE(value);
}

static inline void las_store(uint8_t *bytes, size_t size, uint64_t value)
{
    value = GUINT64_TO_LE(value);
    memcpy(bytes, &value, size);
}

static inline void las_store_double(uint8_t *bytes, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    las_store(bytes, sizeof bits, bits);
}
