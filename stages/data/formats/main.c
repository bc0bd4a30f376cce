/* msaflow-convert: turns a file that cannot be read in place into an HDF5 dataset.
 *
 *   msaflow-convert samples.csv data.h5 [LABEL]
 *
 * LABEL is the name or the number of the column that holds the classes. */
#include "stages/data/formats/sheet.h"

#include <unistd.h>

static bool convert(const char *input, const char *output, const char *label, GError **error)
{
    scoped(file) *file = file_open(input, error);
    if (!file)
        return false;
    if (!file_is_text(file))
        return error_fail(error, "%s: msaflow reads this file as it is, so there is nothing to convert",
                          input);
    if (access(output, F_OK) == 0)
        return error_fail(error, "%s: the file exists already; remove it, or name another", output);
    scoped(sheet) *sheet = sheet_read(file, label, output, error);
    if (!sheet)
        return false;
    if (sheet_write(sheet, error))
        return true;
    unlink(output);
    return false;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    bool done = argc == 3 || argc == 4 ? convert(argv[1], argv[2], argv[3], &error)
                                       : error_invalid(&error, "usage: msaflow-convert INPUT OUTPUT [LABEL]");
    return done ? 0 : error_report(error);
}
