/* Opens data files and recognises their formats. */
#include "stages/data/file.h"

#include "workflows/model/units.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEAD_BYTES 16384
#define HDF5_SIGNATURE "\211HDF\r\n\032\n"

/* Formats that people will try, by their first bytes or, where those say too little, by their extension. */
static const struct {
    const char *signature, *extension, *name;
} foreign_formats[] = {
    {"MATLAB ", ".mat", "a MATLAB MAT file"},
    {"CDF\001", ".nc", "a NetCDF file"},
    {"CDF\002", ".nc4", "a NetCDF file"},
    {"CDF\005", NULL, "a NetCDF file"},
    {"II*", ".tif", "a TIFF or GeoTIFF image"},
    {"II+", ".tiff", "a TIFF or GeoTIFF image"},
    {"ENVI\n", ".img", "an ENVI image"},
    {"ENVI\r", ".hdr", "an ENVI image"},
    {"\211PNG", NULL, "a PNG image"},
    {"\377\330\377", NULL, "a JPEG image"},
    {"PK\003\004", NULL, "a ZIP archive (such as .npz or .xlsx)"},
    {"\320\317\021\340", NULL, "an Excel workbook"},
    {"PAR1", NULL, "a Parquet file"},
    {"\037\213", NULL, "compressed with gzip"},
    {"BZh9", NULL, "compressed with bzip2"},
    {"\3757zXZ", NULL, "compressed with xz"},
    {"version https://git-lfs", NULL, "a Git LFS pointer, not the data itself"},
};

const char *file_format_name(enum format format)
{
    static const char *const names[] = {"hdf5", "npy", "las", "csv", "libsvm"};
    return names[format];
}

bool file_is_text(const struct file *file)
{
    return file->format == FORMAT_CSV || file->format == FORMAT_LIBSVM;
}

bool file_read(const struct file *file, int64_t offset, int64_t size, void *bytes, GError **error)
{
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, (size_t)(size - done), offset + done);
        if (got == 0)
            return error_fail(error, "%s: the file is cut short, before byte %s; copy it again", file->path,
                              units_count(offset + size).text);
        if (got < 0 && errno != EINTR)
            return error_system(error, file->path, "read it");
        done += MAX(got, 0);
    }
    return true;
}

bool file_holds(const struct file *file, int64_t offset, int64_t count, int64_t size, const char *things,
                GError **error)
{
    int64_t present = MAX(file->size - offset, 0) / size;
    return present >= count ||
           error_fail(error, "%s: the file is cut short at byte %s, after %s of its %s %s; copy it again",
                      file->path, units_count(file->size).text, units_count(present).text,
                      units_count(count).text, things);
}

/* The signature stands at the start, or after a user block of 512, 1024, ... bytes. */
static bool is_hdf5(const struct file *file)
{
    char bytes[sizeof HDF5_SIGNATURE - 1];
    for (int64_t offset = 0; file_read(file, offset, sizeof bytes, bytes, NULL);
         offset = MAX(2 * offset, 512))
        if (memcmp(bytes, HDF5_SIGNATURE, sizeof bytes) == 0)
            return true;
    return false;
}

static bool is_text(const char *head, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)head[i] < '\t')
            return false;
    return true;
}

/* A line of LIBSVM text starts with a label, if it has one, and goes on with INDEX:VALUE. */
static bool is_libsvm(const char *head)
{
    return strchr(head, ':') &&
           g_regex_match_simple(
               "\\A(\\s*+(#.*|[-+.\\d]++[ \\t]*+$))*+\\s*+([^\\s:;]+[ \\t]+)?(qid:\\d+[ \\t]+)?"
               "(\\d+:[^\\s:;]+([ \\t]+\\d+:|[ \\t]*(#|$)))",
               head, G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_NEWLINE_ANYCRLF, 0);
}

static const char *foreign_format(const struct file *file, const char *head, bool binary)
{
    g_autofree char *name = g_ascii_strdown(file->path, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(foreign_formats); i++)
        if (g_str_has_prefix(head, foreign_formats[i].signature) ||
            (binary && foreign_formats[i].extension && g_str_has_suffix(name, foreign_formats[i].extension)))
            return foreign_formats[i].name;
    return NULL;
}

static bool recognise(struct file *file, GError **error)
{
    char head[HEAD_BYTES + 1] = "";
    size_t size = (size_t)MIN(file->size, HEAD_BYTES);
    if (!file_read(file, 0, (int64_t)size, head, error))
        return false;
    bool text = is_text(head, size);
    const char *foreign = foreign_format(file, head, !text);
    file->text_start = g_str_has_prefix(head, "\357\273\277") ? 3 : 0;
    if (g_str_has_prefix(head, "\223NUMPY"))
        file->format = FORMAT_NPY;
    else if (g_str_has_prefix(head, "LASF"))
        file->format = FORMAT_LAS;
    else if (foreign)
        return error_fail(error, "%s: this is %s, which cannot be read; " FILE_READABLE, file->path, foreign);
    else if (is_hdf5(file))
        file->format = FORMAT_HDF5;
    else if (text)
        file->format = is_libsvm(head + file->text_start) ? FORMAT_LIBSVM : FORMAT_CSV;
    else
        return error_fail(error, "%s: the format is unknown, or the file is damaged; " FILE_READABLE,
                          file->path);
    return true;
}

static bool measure(struct file *file, GError **error)
{
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return error_system(error, file->path, "open it");
    if (!S_ISREG(status.st_mode))
        return error_fail(error, "%s: this is %s; name a data file", file->path,
                          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    file->size = status.st_size;
    return file->size > 0 || error_fail(error, "%s: the file is empty", file->path);
}

struct file *file_open(const char *path, GError **error)
{
    scoped(file) *file = g_new0(struct file, 1);
    file->path = g_strdup(path);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe would block for ever */
    return measure(file, error) && recognise(file, error) ? g_steal_pointer(&file) : NULL;
}

void file_close(struct file *file)
{
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    g_free(file->path);
    g_free(file);
}
