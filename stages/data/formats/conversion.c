/* What the parts of the converter share. */
#include "stages/data/formats/conversion.h"

#include <errno.h>
#include <unistd.h>

static bool write_window(struct writer *writer, struct window window, int64_t width, int64_t columns,
                         const double *values, GError **error)
{
    int64_t lines = window.width == width ? window.height : 1;
    for (int64_t line = 0; line < window.height; line += lines)
        if (!writer_put_values(writer, (window.top + line) * width + window.left, lines * window.width,
                               values + line * window.width * columns, error))
            return false;
    return true;
}

bool conversion_write(const struct conversion *conversion, int64_t height, int64_t width, window_reader *read,
                      void *state, GError **error)
{
    const struct dataset_header *header = &conversion->header;
    int64_t across = header->kind == DATA_IMAGE ? header->width : 1, down = header->rows / across;
    g_autofree double *values =
        g_try_new(double, (size_t)(MIN(height, down) * MIN(width, across) * header->columns));
    if (!values)
        return error_fail(error, "%s: there is not enough memory to convert it", conversion->file->path);
    scoped(writer) *writer = writer_create_dataset(conversion->output, header, error);
    if (!writer)
        return false;
    for (int64_t top = 0; top < down; top += height)
        for (int64_t left = 0; left < across; left += width) {
            struct window window = {top, left, MIN(height, down - top), MIN(width, across - left)};
            if (!read(state, window, values, error) ||
                !write_window(writer, window, across, header->columns, values, error))
                return false;
        }
    return writer_finish(writer, error);
}

bool conversion_put(int output, const char *path, int64_t offset, int64_t size, const void *bytes,
                    GError **error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t put = pwrite(output, (const char *)bytes + done, (size_t)(size - done), offset + done);
        if (put < 0 && errno != EINTR)
            return error_system(error, path, "write it");
        done += MAX(put, 0);
    }
    return true;
}

bool conversion_lacks(enum library library, const char *path, GError **error)
{
    static const char *const needs[][3] = {
        [LIBRARY_GDAL] = {"a raster, such as GeoTIFF, ENVI or NetCDF,", "GDAL", "libgdal-dev"},
        [LIBRARY_MATIO] = {"a MATLAB file", "matio", "libmatio-dev"},
        [LIBRARY_LASZIP] = {"LAZ", "LASzip", "liblaszip-dev, or conda-forge's laszip"},
        [LIBRARY_PNG] = {"a PNG map", "libpng", "libpng-dev"},
    };
    return error_fail(error,
                      "%s: %s needs %s, which this msaflow was built without; install %s, and build it again",
                      path, needs[library][0], needs[library][1], needs[library][2]);
}
