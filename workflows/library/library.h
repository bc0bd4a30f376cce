/* The ready-made workflows, which are installed in share/msaflow/workflows under the program's prefix. */
#pragma once

#include "workflows/language/problems.h"

/* The file that a FILE argument means: itself, or else the installed workflow of that name. NULL, with a
 * problem, for a bare name that is neither. The caller frees it. */
char *library_resolve(const char *argument, struct problems *problems);
