/* An input's copy in the tier. It has the original's name, and lies among links to the original's neighbours,
 * so that side-car files are found beside it. */
#pragma once

#include "schedulers/tier/tier.h"

struct staged {
    const char *source; /* absolute */
    struct digest digest;
    int64_t size;

    char *entry;
    char *view; /* the folder that stands in for the source's */
    char *path;
    int64_t stamp; /* of the copy, when it was taken */
};

/* Finds the copy, or makes it, and holds it until the tier is closed. `held` lists the entries of earlier
 * calls, and gains this one. False without an error if it does not fit, or is no data. */
bool staged_take(struct staged *staged, const struct tier *tier, GPtrArray *held, GError **error);

/* Whether the copy and the links beside it have stayed as they were taken. `thorough` reads it all again. */
bool staged_is_intact(const struct staged *staged, const struct tier *tier, bool thorough);

void staged_clear(struct staged *staged);
