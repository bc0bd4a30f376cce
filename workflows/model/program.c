/* Finds the helper programs from the running program's own path, so that a prefix can be moved. */
#include "workflows/model/program.h"

#include <glib.h>

char *program_under(const char *prefix, const char *name)
{
    return g_strdup_printf("%s/libexec/msaflow/msaflow-%s", prefix, name);
}

char *program_path(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : "");
    if (g_str_has_suffix(folder, "/libexec/msaflow"))
        return g_strdup_printf("%s/msaflow-%s", folder, name);
    g_autofree char *prefix = g_path_get_dirname(folder);
    return program_under(prefix, name);
}
