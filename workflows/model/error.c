/* Making and reporting errors. */
#include "workflows/model/error.h"

#include <errno.h>
#include <stdio.h>

void error_set_from_errno(GError **error, const char *path, const char *action)
{
    const char *cause = g_strerror(errno);
    g_set_error(error, ERROR_DOMAIN, ERROR_FAILED, "%s: cannot %s: %s", path, action, cause);
}

int error_report(const GError *error)
{
    fflush(stdout);
    fprintf(stderr, "%s\n", error->message);
    bool invalid = g_error_matches(error, ERROR_DOMAIN, ERROR_INVALID) || error->domain == G_OPTION_ERROR;
    return invalid ? ERROR_INVALID : ERROR_FAILED;
}
